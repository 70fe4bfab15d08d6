#include "http/directives.h"

#include "core/macros.h"
#include "http/value.h"

bool http_delta_parse(struct span text, int64_t *milliseconds) {
    uint64_t seconds;
    if (!span_to_number(text, &seconds))
        return false;
    *milliseconds = (int64_t)MIN(seconds, (uint64_t)(HTTP_LONGEST_DELTA / SECOND)) * SECOND;
    return true;
}

static void set_duration(int64_t *duration, struct span argument) {
    int64_t value;
    bool valid = http_delta_parse(http_unquote(argument), &value);
    *duration = valid && (*duration == HTTP_ABSENT || *duration == value) ? value : 0;
}

static void apply(struct span name, struct span argument, struct http_directives *directives) {
#define FLAG(text, member)                                                                         \
    if (span_equal_nocase(name, SPAN(text)))                                                       \
    directives->member = true
#define DURATION(text, member)                                                                     \
    if (span_equal_nocase(name, SPAN(text)))                                                       \
    set_duration(&directives->member, argument)
    FLAG("no-store", no_store);
    FLAG("no-cache", no_cache);
    FLAG("private", private);
    FLAG("public", public);
    FLAG("must-revalidate", must_revalidate);
    FLAG("proxy-revalidate", proxy_revalidate);
    FLAG("must-understand", must_understand);
    FLAG("immutable", immutable);
    FLAG("only-if-cached", only_if_cached);
    DURATION("max-age", max_age);
    DURATION("s-maxage", s_maxage);
    DURATION("min-fresh", min_fresh);
    DURATION("max-stale", max_stale);
    DURATION("stale-while-revalidate", stale_while_revalidate);
    DURATION("stale-if-error", stale_if_error);
#undef FLAG
#undef DURATION
}

/* "max-age=60; private" and an unclosed quote are not lists of directives, but their author's wish
 * to keep the response to one user is plain enough. */
static void heed_garbled(struct span member, struct http_directives *directives) {
    while (member.length) {
        struct span quoted = span_skip(member, 1);
        if (member.data[0] == '"' && span_has(quoted, '"')) {
            span_cut(&quoted, '"');
            member = quoted;
            continue;
        }
        size_t length = 0;
        while (length < member.length && http_is_token_char(member.data[length]))
            length++;
        struct span word = span_first(member, length);
        directives->private |= span_equal_nocase(word, SPAN("private"));
        directives->no_store |= span_equal_nocase(word, SPAN("no-store"));
        directives->no_cache |= span_equal_nocase(word, SPAN("no-cache"));
        member = span_skip(member, MAX(length, 1));
    }
}

void http_directives_read(const struct http_head *head, struct http_directives *directives) {
    *directives = (struct http_directives){.max_age = HTTP_ABSENT,
                                           .s_maxage = HTTP_ABSENT,
                                           .min_fresh = HTTP_ABSENT,
                                           .max_stale = HTTP_ABSENT,
                                           .stale_while_revalidate = HTTP_ABSENT,
                                           .stale_if_error = HTTP_ABSENT};
    if (!http_has(head, HTTP_CACHE_CONTROL)) {
        directives->no_cache = http_lists(head, HTTP_PRAGMA, SPAN("no-cache"));
        return;
    }
    struct http_members members = http_members_of(head, HTTP_CACHE_CONTROL);
    for (struct span member; http_members_next(&members, &member);) {
        if (span_equal_nocase(member, SPAN("max-stale"))) {
            directives->max_stale = HTTP_LONGEST_DELTA;
            continue;
        }
        struct span argument = member, name = span_cut(&argument, '=');
        if (!http_is_token(name) || (argument.length && !http_is_token(argument)))
            heed_garbled(member, directives);
        /* Space around "=" makes the argument invalid, not the directive unknown. */
        apply(span_trim(name), http_is_token(name) ? argument : SPAN(""), directives);
    }
}
