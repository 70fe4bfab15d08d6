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

void spelling_offer(struct spelling *spelling, const char *name) {
    struct span typed = span_first(spelling->typed, LENGTH_LIMIT);
    struct span right = span_first(span_of(name), LENGTH_LIMIT);
    size_t distance = distance_between(typed, right);
    bool resembles = distance <= MAX(typed.length, right.length) / 2 || holds(typed, right) ||
                     holds(right, typed);
    if (resembles && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
