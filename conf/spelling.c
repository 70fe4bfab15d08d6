#include "conf/spelling.h"

#include "core/macros.h"

#define LENGTH_LIMIT 48
#define SHORTEST_PART 4

static char fold(char c) {
    return (char)(c == '_' ? '-' : ascii_lower(c));
}

static bool holds_at(struct span whole, size_t offset, struct span part) {
    for (size_t i = 0; i < part.length; i++)
        if (fold(whole.data[offset + i]) != fold(part.data[i]))
            return false;
    return true;
}

static bool holds(struct span whole, struct span part) {
    for (size_t offset = 0; offset + part.length <= whole.length; offset++)
        if (holds_at(whole, offset, part))
            return part.length >= SHORTEST_PART;
    return false;
}

bool spelling_matches(struct span typed, const char *name) {
    return typed.length == strlen(name) && holds_at(typed, 0, span_of(name));
}

/* How many letters must be added, dropped, changed or swapped with a neighbour. */
static size_t distance_between(struct span a, struct span b) {
    size_t cost[LENGTH_LIMIT + 1][LENGTH_LIMIT + 1] = {0};
    for (size_t i = 0; i <= LENGTH_LIMIT; i++)
        cost[i][0] = cost[0][i] = i;
    for (size_t i = 1; i <= a.length; i++) {
        for (size_t j = 1; j <= b.length; j++) {
            char x = fold(a.data[i - 1]), y = fold(b.data[j - 1]);
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + (x != y));
            if (i > 1 && j > 1 && x == fold(b.data[j - 2]) && y == fold(a.data[i - 2]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a.length][b.length];
}

/* Whether `word` starts with `stem`, give or take one slip. */
static bool has_stem(struct span word, struct span stem) {
    if (stem.length < SHORTEST_PART)
        return word.length == stem.length && holds_at(word, 0, stem);
    return distance_between(word, stem) <= 1 ||
           distance_between(span_first(word, stem.length), stem) <= 1;
}

static struct span take_word(struct span *rest) {
    size_t length = 0;
    while (length < rest->length && fold(rest->data[length]) != '-')
        length++;
    struct span word = span_first(*rest, length);
    *rest = span_skip(*rest, length + 1);
    return word;
}

/* Whether a name has a word that forbids, leaves out or sets a floor. */
static bool is_negative(struct span name) {
    static const char *const stems[] = {
        "ban",  "banned", "black",   "block",  "bypass", "deny",   "disable", "disallow",
        "dont", "drop",   "exclude", "forbid", "ignore", "min",    "minimum", "never",
        "no",   "not",    "refuse",  "reject", "skip",   "without"};
    while (name.length) {
        struct span word = take_word(&name);
        for (size_t i = 0; i < COUNT_OF(stems); i++)
            if (has_stem(word, span_of(stems[i])))
                return true;
    }
    return false;
}

/* Whether `a` is `prefix` and then the very thing that `b` is after `other_prefix`. */
static bool differs_by(struct span a, const char *prefix, struct span b, const char *other_prefix) {
    size_t skipped = strlen(prefix), other_skipped = strlen(other_prefix);
    return spelling_matches(span_first(a, skipped), prefix) &&
           spelling_matches(span_first(b, other_skipped), other_prefix) &&
           distance_between(span_skip(a, skipped), span_skip(b, other_skipped)) == 0;
}

static bool are_opposites(struct span a, struct span b) {
    static const char *const prefixes[][2] = {
        {"no", ""}, {"non", ""}, {"un", ""}, {"im", ""}, {"on", "off"}};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (differs_by(a, prefixes[i][0], b, prefixes[i][1]) ||
            differs_by(b, prefixes[i][0], a, prefixes[i][1]))
            return true;
    return is_negative(a) != is_negative(b);
}

/* A first word in common says little: "deny-clients" is no slip for "deny-hosts". */
static bool are_close(struct span a, struct span b) {
    struct span a_rest = a, b_rest = b;
    if (distance_between(take_word(&a_rest), take_word(&b_rest)) == 0) {
        a = a_rest;
        b = b_rest;
    }
    return distance_between(a, b) <= MAX(a.length, b.length) / 2;
}

void spelling_offer(struct spelling *spelling, const char *name) {
    struct span typed = span_first(spelling->typed, LENGTH_LIMIT);
    struct span right = span_first(span_of(name), LENGTH_LIMIT);
    size_t distance = distance_between(typed, right);
    bool resembles = are_close(typed, right) || holds(typed, right) || holds(right, typed);
    if (resembles && (!spelling->nearest || distance < spelling->distance) &&
        !are_opposites(typed, right)) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
