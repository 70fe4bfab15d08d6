#include "cache/window.h"

#include <assert.h>
#include <stdlib.h>

struct window_buffer {
    atomic_uint references;
    uint32_t size;
    atomic_size_t *memory;
    char bytes[];
};

static struct window_buffer **slot_for(struct window *window, uint64_t offset) {
    return &window->buffers[offset / WINDOW_BUFFER_SIZE % WINDOW_BUFFERS];
}

static struct window_buffer *new_buffer(struct window *window, size_t size) {
    struct window_buffer *buffer = malloc(sizeof *buffer + size);
    if (buffer) {
        *buffer = (struct window_buffer){1, (uint32_t)size, window->memory};
        *window->memory += size;
    }
    return buffer;
}

void window_buffer_release(struct window_buffer *buffer) {
    if (!buffer || --buffer->references)
        return;
    *buffer->memory -= buffer->size;
    free(buffer);
}

bool window_add(struct window *window, struct span bytes, uint64_t final_length) {
    assert(window->end + bytes.length <= MIN(window_base(window) + WINDOW_SIZE, final_length));
    while (bytes.length) {
        struct window_buffer **slot = slot_for(window, window->end);
        size_t used = window->end % WINDOW_BUFFER_SIZE,
               count = MIN(bytes.length, WINDOW_BUFFER_SIZE - used);
        if (!*slot && !(*slot = new_buffer(
                            window, MIN(WINDOW_BUFFER_SIZE, final_length - (window->end - used)))))
            return false;
        memcpy((*slot)->bytes + used, bytes.data, count);
        window->end += count;
        bytes = span_skip(bytes, count);
    }
    return true;
}

static void drop_first(struct window *window) {
    struct window_buffer **slot = slot_for(window, window->start);
    window_buffer_release(*slot);
    *slot = NULL;
    window->start = MIN(window_first_end(window), window->end);
}

void window_drop_before(struct window *window, uint64_t offset) {
    while (window_first_end(window) <= MIN(offset, window->end))
        drop_first(window);
}

void window_clear(struct window *window) {
    while (window->start < window->end)
        drop_first(window);
}

struct span window_hold(struct window *window, uint64_t offset, struct window_buffer **held) {
    assert(offset >= window->start && offset < window->end);
    *held = *slot_for(window, offset);
    (*held)->references++;
    size_t skipped = offset % WINDOW_BUFFER_SIZE;
    return (struct span){(*held)->bytes + skipped,
                         MIN(WINDOW_BUFFER_SIZE - skipped, window->end - offset)};
}
