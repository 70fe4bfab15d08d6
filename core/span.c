#include "core/span.h"

bool span_equal_nocase(struct span a, struct span b) {
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return true;
}

bool span_contains(struct span span, struct span part) {
    return span.length && memmem(span.data, span.length, part.data, part.length);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

struct span span_trim(struct span span) {
    while (span.length && is_blank(span.data[0]))
        span = span_skip(span, 1);
    while (span.length && is_blank(span.data[span.length - 1]))
        span.length--;
    return span;
}

struct span span_cut(struct span *rest, char separator) {
    const char *found = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    struct span before = found ? span_first(*rest, (size_t)(found - rest->data)) : *rest;
    *rest = span_skip(*rest, before.length + 1);
    return before;
}

bool span_to_number(struct span span, uint64_t *number) {
    uint64_t value = 0;
    for (size_t i = 0; i < span.length; i++) {
        if (!ascii_is_digit(span.data[i]))
            return false;
        unsigned digit = (unsigned)(span.data[i] - '0');
        value = value > (UINT64_MAX - digit) / 10 ? UINT64_MAX : value * 10 + digit;
    }
    *number = value;
    return span.length > 0;
}

struct span span_place(struct span span, char **cursor) {
    struct span copy = {*cursor, span.length};
    if (span.length)
        memcpy(*cursor, span.data, span.length);
    *cursor += span.length;
    return copy;
}
