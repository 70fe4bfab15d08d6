/* A growing run of bytes. A zeroed buffer is empty and owns no memory.
 *
 * When memory runs out, or the buffer would pass BUFFER_LIMIT, it sets `failed` and ignores later
 * additions, so a writer adds everything and checks once. */
#ifndef CORE_BUFFER_H
#define CORE_BUFFER_H

#include <stdarg.h>

#include "core/macros.h"
#include "core/span.h"

#define BUFFER_LIMIT GIB

struct buffer {
    char *data;
    uint32_t start, end, capacity; /* the content is data[start..end) */
    bool failed;
};

static inline size_t buffer_length(const struct buffer *buffer) {
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct span buffer_span(const struct buffer *buffer) {
    return (struct span){buffer->data ? buffer->data + buffer->start : "", buffer_length(buffer)};
}

char *buffer_grow(struct buffer *buffer, size_t count);

/* Room for `count` bytes after the content, or NULL. buffer_commit says how many were written. */
static ALWAYS_INLINE char *buffer_reserve(struct buffer *buffer, size_t count) {
    bool fits = !buffer->failed && count < buffer->capacity - buffer->end;
    return fits ? buffer->data + buffer->end : buffer_grow(buffer, count);
}

static inline void buffer_commit(struct buffer *buffer, size_t count) {
    buffer->end += (uint32_t)count;
}

static ALWAYS_INLINE void buffer_add(struct buffer *buffer, struct span bytes) {
    char *room = bytes.length ? buffer_reserve(buffer, bytes.length) : NULL;
    if (room) {
        memcpy(room, bytes.data, bytes.length);
        buffer_commit(buffer, bytes.length);
    }
}

static inline void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, span_of(text));
}

static inline void buffer_add_byte(struct buffer *buffer, char byte) {
    buffer_add(buffer, (struct span){&byte, 1});
}

void buffer_add_lower(struct buffer *buffer, struct span bytes);
void buffer_add_number(struct buffer *buffer, uint64_t number);
/* A number padded on the left with `pad` to `width` characters, at most 20. */
void buffer_add_padded(struct buffer *buffer, uint64_t number, unsigned width, char pad);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* The content as a C string, valid until the buffer next changes. "" if the buffer has failed. */
const char *buffer_text(struct buffer *buffer);

/* Drops bytes from the front. They stay readable until the next addition. */
void buffer_consume(struct buffer *buffer, size_t count);
/* Empties the buffer and clears `failed`, keeping its memory. */
void buffer_clear(struct buffer *buffer);
/* Leaves a zeroed buffer. */
void buffer_free(struct buffer *buffer);

/* Moves its memory, emptied, to the buffer that it returns, unless that is too large to keep idle.
 */
static inline struct buffer buffer_recycle(struct buffer *buffer) {
    struct buffer kept = {.data = buffer->data, .capacity = buffer->capacity};
    *buffer = (struct buffer){0};
    if (kept.capacity > 4 * KIB)
        buffer_free(&kept);
    return kept;
}

#endif
