/* The part of a growing body that is in memory. Its owner provides the lock. Bytes never change
 * once they are added, so whoever holds a buffer may read them without it. */
#ifndef CACHE_WINDOW_H
#define CACHE_WINDOW_H

#include <stdatomic.h>

#include "cache/entry.h"

/* A small body is one buffer, which the store can take as it is. */
#define WINDOW_BUFFER_SIZE ENTRY_SMALL_BODY_LIMIT
#define WINDOW_BUFFERS 32
#define WINDOW_SIZE (WINDOW_BUFFERS * WINDOW_BUFFER_SIZE)

struct window_buffer;

struct window {
    uint64_t start, end;   /* offsets in the body */
    atomic_size_t *memory; /* what the buffers of all windows take */
    struct window_buffer *buffers[WINDOW_BUFFERS];
};

/* Where the first buffer begins. The bytes from there to `start` are gone. */
static inline uint64_t window_base(const struct window *window) {
    return window->start - window->start % WINDOW_BUFFER_SIZE;
}

/* Where the first buffer ends once it is full. */
static inline uint64_t window_first_end(const struct window *window) {
    return window_base(window) + WINDOW_BUFFER_SIZE;
}

/* The bytes must fit in WINDOW_SIZE from the base, and in `final_length`, which may be UINT64_MAX.
 * False if memory ran out. */
bool window_add(struct window *window, struct span bytes, uint64_t final_length);
/* Lets go of the buffers that lie wholly before `offset`. */
void window_drop_before(struct window *window, uint64_t offset);
/* Lets go of everything, also of a buffer that is not full. */
void window_clear(struct window *window);

/* The bytes from `offset`, which is in the window, to the end of its buffer, which the caller then
 * holds. */
struct span window_hold(struct window *window, uint64_t offset, struct window_buffer **held);
/* Any thread. Accepts NULL. */
void window_buffer_release(struct window_buffer *buffer);

#endif
