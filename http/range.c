#include "http/range.h"

#include <inttypes.h>

#include "http/value.h"

/* An unsatisfiable range comes out empty. */
static bool parse_one(struct span spec, uint64_t length, struct http_range *range) {
    if (!span_has(spec, '-'))
        return false;
    struct span first = span_cut(&spec, '-');
    uint64_t start, last = UINT64_MAX;
    if ((spec.length || !first.length) && !span_to_number(spec, &last))
        return false;
    if (!first.length) {
        *range = (struct http_range){length - MIN(last, length), length};
        return true;
    }
    if (!span_to_number(first, &start) || last < start)
        return false;
    *range = (struct http_range){MIN(start, length), last < length ? last + 1 : length};
    return true;
}

enum http_range_result http_range_parse(struct span value, uint64_t length,
                                        struct http_range ranges[HTTP_RANGE_LIMIT], size_t *count) {
    *count = 0;
    if (!span_equal_nocase(span_cut(&value, '='), SPAN("bytes")) || !length)
        return HTTP_RANGE_IGNORED;
    size_t asked = 0;
    uint64_t total = 0;
    for (struct span spec; http_list_next(&value, &spec);) {
        struct http_range range;
        if (++asked > HTTP_RANGE_LIMIT || !parse_one(spec, length, &range) ||
            range.end - range.start > length - total)
            return HTTP_RANGE_IGNORED;
        total += range.end - range.start;
        if (range.start < range.end)
            ranges[(*count)++] = range;
    }
    if (!asked)
        return HTTP_RANGE_IGNORED;
    return *count ? HTTP_RANGE_SATISFIABLE : HTTP_RANGE_UNSATISFIABLE;
}

bool http_range_is_whole(struct span value) {
    return span_equal_nocase(value, SPAN("bytes=0-"));
}

bool http_content_range_parse(struct span value, struct http_range *range, uint64_t *length) {
    uint64_t last;
    if (!span_equal_nocase(span_cut(&value, ' '), SPAN("bytes")) ||
        !span_to_number(span_cut(&value, '-'), &range->start) ||
        !span_to_number(span_cut(&value, '/'), &last) || !span_to_number(value, length) ||
        last < range->start || last >= *length || *length > INT64_MAX)
        return false;
    range->end = last + 1;
    return true;
}

void http_content_range_write(struct buffer *out, const struct http_range *range, uint64_t length) {
    if (range)
        buffer_printf(out, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n",
                      range->start, range->end - 1, length);
    else
        buffer_printf(out, "Content-Range: bytes */%" PRIu64 "\r\n", length);
}
