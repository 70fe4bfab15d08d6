#include "conf/blocklist_line.h"

#include "conf/text_file.h"

static const struct blocklist_line unusable = {.kind = BLOCKLIST_UNUSABLE};

static bool take_prefix(struct span *text, struct span prefix) {
    bool has_it = span_equal_nocase(span_first(*text, prefix.length), prefix);
    *text = span_skip(*text, has_it ? prefix.length : 0);
    return has_it;
}

static bool take_suffix(struct span *text, struct span suffix) {
    bool has_it = span_ends_with(*text, suffix);
    text->length -= has_it ? suffix.length : 0;
    return has_it;
}

static bool has_any(struct span text, const char *signs) {
    for (; *signs; signs++)
        if (span_has(text, *signs))
            return true;
    return false;
}

static bool is_header(struct span line) {
    return take_prefix(&line, SPAN("[")) &&
           (take_prefix(&line, SPAN("Adblock")) || take_prefix(&line, SPAN("AdGuard")) ||
            take_prefix(&line, SPAN("uBlock")));
}

/* "!example.com" proves nothing, since it may be meant as a negation. */
bool blocklist_line_is_adblock(struct span line) {
    if (take_prefix(&line, SPAN("!")))
        return !line.length || ascii_is_blank(line.data[0]);
    return take_prefix(&line, SPAN("|")) || take_prefix(&line, SPAN("@@")) || is_header(line);
}

bool blocklist_line_is_cosmetic(struct span line) {
    struct span sites = span_cut(&line, '#');
    while (line.length && span_has(SPAN("@?$%"), line.data[0]))
        line = span_skip(line, 1);
    return take_prefix(&line, SPAN("#")) && line.length && !ascii_is_blank(line.data[0]) &&
           line.data[0] != '#' && !has_any(sites, " \t");
}

/* Any other option narrows a rule to requests that a proxy cannot tell from the rest. */
static bool read_options(struct span options, struct blocklist_line *result) {
    for (struct span option; text_next_word(&options, &option);) {
        if (span_equal_nocase(option, SPAN("important")))
            result->is_important = result->effect == RULE_INCLUDES;
        else if (!span_equal_nocase(option, SPAN("all")) &&
                 !span_equal_nocase(option, SPAN("document")) &&
                 !span_equal_nocase(option, SPAN("doc")))
            return false;
    }
    return true;
}

/* "||example.com^$important", or "@@|example.com^|". */
static struct blocklist_line parse_adblock(struct span line) {
    struct blocklist_line result = {.kind = BLOCKLIST_NAMES};
    if (take_prefix(&line, SPAN("@@")))
        result.effect = RULE_EXCLUDES;
    result.is_exact = !take_prefix(&line, SPAN("||"));
    if (result.is_exact && !take_prefix(&line, SPAN("|")))
        return unusable;
    struct span name = span_cut(&line, '$');
    take_suffix(&name, SPAN("|"));
    bool is_closed = take_suffix(&name, SPAN("^")) || take_suffix(&name, SPAN("/"));
    /* Without an end, "||ads." is the start of many names. */
    bool is_whole = is_closed || (span_has(name, '.') && !span_ends_with(name, SPAN(".")));
    result.names = name;
    return is_whole && name.length && !has_any(name, "/*^|:?=") && read_options(line, &result)
               ? result
               : unusable;
}

/* "address=/a.example/b.example/0.0.0.0", where `rest` follows the sign. For a server, "#" hands
 * the names back to the usual ones. */
static struct blocklist_line parse_dnsmasq(struct span rest, bool names_server) {
    const char *slash = take_prefix(&rest, SPAN("/")) ? memrchr(rest.data, '/', rest.length) : NULL;
    if (!slash || slash == rest.data)
        return (struct blocklist_line){.kind = BLOCKLIST_PLAIN};
    struct span names = span_first(rest, (size_t)(slash - rest.data));
    bool is_exception = names_server && span_equal(span_skip(rest, names.length + 1), SPAN("#"));
    return (struct blocklist_line){.kind = BLOCKLIST_NAMES,
                                   .names = names,
                                   .effect = is_exception ? RULE_EXCLUDES_BROADER : RULE_INCLUDES};
}

struct blocklist_line blocklist_line_parse(struct span line, bool in_adblock_file) {
    if (in_adblock_file) {
        if (span_starts_with(line, SPAN("!")) || is_header(line))
            return (struct blocklist_line){.kind = BLOCKLIST_COMMENT};
        if (blocklist_line_is_cosmetic(line))
            return unusable;
        if (blocklist_line_is_adblock(line))
            return parse_adblock(text_without_comment(line));
    }
    if (span_has(line, '=')) {
        struct span rest = text_without_comment(line), key = span_trim(span_cut(&rest, '='));
        bool names_server =
            span_equal_nocase(key, SPAN("server")) || span_equal_nocase(key, SPAN("local"));
        if (names_server || span_equal_nocase(key, SPAN("address")))
            return parse_dnsmasq(span_trim(rest), names_server);
    }
    bool is_pattern = in_adblock_file && has_any(text_without_comment(line), "/^$=&?");
    return is_pattern ? unusable : (struct blocklist_line){.kind = BLOCKLIST_PLAIN};
}
