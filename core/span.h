/* Bytes as pointer and length. A span owns nothing and need not end in NUL. */
#ifndef CORE_SPAN_H
#define CORE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t length;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
/* The two arguments that "%.*s" takes. */
#define SPAN_ARGS(span) (int)(span).length, (span).length ? (span).data : ""

static inline struct span span_of(const char *text) {
    return (struct span){text, strlen(text)};
}

/* The first `count` bytes, or all if there are fewer. */
static inline struct span span_first(struct span span, size_t count) {
    return (struct span){span.data, count < span.length ? count : span.length};
}

/* What follows the first `count` bytes. */
static inline struct span span_skip(struct span span, size_t count) {
    count = count < span.length ? count : span.length;
    return count ? (struct span){span.data + count, span.length - count} : span;
}

static inline bool span_equal(struct span a, struct span b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool span_starts_with(struct span span, struct span prefix) {
    return span_equal(span_first(span, prefix.length), prefix);
}

static inline bool span_ends_with(struct span span, struct span suffix) {
    return span.length >= suffix.length &&
           span_equal(span_skip(span, span.length - suffix.length), suffix);
}

static inline bool span_has(struct span span, char byte) {
    return span.length && memchr(span.data, byte, span.length);
}

/* Whether `test` holds for any byte. A compiler makes a few vector instructions of each block. */
static inline bool span_any(struct span span, bool (*test)(uint8_t byte)) {
    enum { BLOCK = 16 };
    const uint8_t *bytes = (const uint8_t *)span.data;
    uint8_t found[BLOCK] = {0};
    if (span.length < BLOCK) {
        for (size_t i = 0; i < span.length; i++)
            if (test(bytes[i]))
                return true;
        return false;
    }
    for (size_t at = 0; at < span.length; at += BLOCK) {
        const uint8_t *block = bytes + (at + BLOCK < span.length ? at : span.length - BLOCK);
        for (size_t i = 0; i < BLOCK; i++)
            found[i] |= test(block[i]);
    }
    return memcmp(found, (uint8_t[BLOCK]){0}, BLOCK) != 0;
}

static inline char ascii_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c);
}

static inline bool ascii_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool ascii_is_blank(char c) {
    return c == ' ' || c == '\t';
}

static inline bool ascii_is_letter(char c) {
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

/* In the order of their bytes, with a prefix before what it begins. */
static inline bool span_precedes(struct span a, struct span b) {
    int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);
    return order < 0 || (order == 0 && a.length < b.length);
}

bool bytes_equal_nocase(const char *a, const char *b, size_t length);

/* Equal but for ASCII letter case. Most names come in their usual case, so that is tried first. */
static inline bool span_equal_nocase(struct span a, struct span b) {
    return a.length == b.length &&
           (span_equal(a, b) || bytes_equal_nocase(a.data, b.data, a.length));
}

bool span_contains(struct span span, struct span part);

/* Without spaces and tabs at either end. */
static inline struct span span_trim(struct span span) {
    for (; span.length && ascii_is_blank(span.data[0]); span.length--)
        span.data++;
    while (span.length && ascii_is_blank(span.data[span.length - 1]))
        span.length--;
    return span;
}

/* Returns what precedes the first `separator` in *rest (all, if there is none) and leaves what
 * follows it. */
static inline struct span span_cut(struct span *rest, char separator) {
    const char *found = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    struct span before = {rest->data, found ? (size_t)(found - rest->data) : rest->length};
    *rest = span_skip(*rest, before.length + 1);
    return before;
}

/* Reads decimal digits and nothing else. A value too large for 64 bits becomes UINT64_MAX. */
bool span_to_number(struct span span, uint64_t *number);

/* Copies the bytes to *cursor, advances it, and returns the copy. */
static inline struct span span_place(struct span span, char **cursor) {
    struct span copy = {*cursor, span.length};
    if (span.length)
        memcpy(*cursor, span.data, span.length);
    *cursor += span.length;
    return copy;
}

#endif
