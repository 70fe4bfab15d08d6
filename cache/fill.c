#include "cache/fill.h"

#include <stdlib.h>

struct fill *fill_new(struct fill_shared *shared, struct span url, uint64_t hash) {
    struct fill *fill = malloc(sizeof *fill + url.length);
    if (!fill)
        return NULL;
    char *room = (char *)(fill + 1);
    *fill = (struct fill){.shared = shared,
                          .url = span_place(url, &room),
                          .hash = hash,
                          .serial = store_next_serial(shared->store),
                          .started = store_now(shared->store),
                          .references = 1,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .window.memory = &shared->memory};
    list_init(&fill->readers);
    shared->count++;
    return fill;
}

struct fill *fill_hold(struct fill *fill) {
    fill->references++;
    return fill;
}

void fill_release(struct fill *fill) {
    if (!fill || --fill->references)
        return;
    fill->shared->count--;
    window_buffer_release(fill->small_buffer);
    window_clear(&fill->window);
    free(fill->parts);
    spool_release(fill->spool);
    digest_check_free(fill->digest);
    pthread_mutex_destroy(&fill->lock);
    free(fill->text);
    free(fill);
}

struct fill_state fill_inspect(struct fill *fill) {
    pthread_mutex_lock(&fill->lock);
    struct fill_state state = fill->state;
    pthread_mutex_unlock(&fill->lock);
    return state;
}

bool fill_has_readers(struct fill *fill) {
    pthread_mutex_lock(&fill->lock);
    bool has_readers = !list_is_empty(&fill->readers);
    pthread_mutex_unlock(&fill->lock);
    return has_readers;
}

static void wake_feeder(struct fill *fill) {
    if (fill->feeder)
        waker_wake(fill->feeder);
}

struct fill_state fill_refuse_as_purged(struct fill *fill) {
    pthread_mutex_lock(&fill->lock);
    struct fill_state before = fill->state;
    if (!before.refusal)
        fill->state.refusal = REASON_PURGED;
    wake_feeder(fill);
    pthread_mutex_unlock(&fill->lock);
    return before;
}

void fill_wake_readers(struct fill *fill, bool all) {
    LIST_EACH (link, &fill->readers) {
        struct fill_reader *reader = OWNER_OF(link, struct fill_reader, link);
        if (all || (reader->is_waiting && reader->offset < fill->state.received)) {
            reader->is_waiting = false;
            waker_wake(&reader->waker);
        }
    }
}

static void release_held(struct fill_reader *reader) {
    window_buffer_release(reader->held);
    reader->held = NULL;
}

/* A reader whose client has stalled must not keep a buffer that the window has let go of. */
static void release_after_pass(struct task *task) {
    release_held(OWNER_OF(task, struct fill_reader, release));
}

bool fill_join(struct fill *fill, struct fill_reader *reader, struct reactor *reactor,
               struct task *wake) {
    pthread_mutex_lock(&fill->lock);
    bool admitted = !fill->state.refusal;
    if (admitted) {
        *reader = (struct fill_reader){.fill = fill_hold(fill),
                                       .release.run = release_after_pass,
                                       .moved_at = reactor_now(reactor)};
        waker_init(&reader->waker, reactor, wake);
        if (list_is_empty(&fill->readers))
            wake_feeder(fill);
        list_append(&fill->readers, &reader->link);
    }
    pthread_mutex_unlock(&fill->lock);
    return admitted;
}

void fill_leave(struct fill_reader *reader) {
    struct fill *fill = reader->fill;
    if (!fill)
        return;
    pthread_mutex_lock(&fill->lock);
    link_remove(&reader->link);
    if (list_is_empty(&fill->readers) || fill->feeder_is_waiting)
        wake_feeder(fill);
    pthread_mutex_unlock(&fill->lock);
    waker_withdraw(&reader->waker);
    task_cancel(&reader->release);
    release_held(reader);
    reader->fill = NULL;
    fill_release(fill);
}

static void move_reader(struct fill *fill, struct fill_reader *reader, uint64_t offset) {
    if (offset == reader->offset)
        return;
    uint64_t first_end = window_first_end(&fill->window);
    if (fill->feeder_is_waiting && fill->spool_given_up && reader->offset < first_end &&
        offset >= first_end)
        wake_feeder(fill);
    reader->offset = offset;
    reader->moved_at = reactor_now(reader->waker.reactor);
}

static enum fill_find locate(const struct fill *fill, const struct fill_reader *reader) {
    if (reader->is_cut_off)
        return FILL_NEVER;
    if (reader->offset >= fill->window.start && reader->offset < fill->window.end)
        return FILL_IN_MEMORY;
    if (reader->offset < fill->spooled)
        return FILL_IN_SPOOL;
    if (reader->offset < fill->state.received)
        return FILL_NEVER;
    if (fill->state.phase == FILL_STREAMING)
        return FILL_NOT_YET;
    return fill->state.phase == FILL_COMPLETE ? FILL_AT_END : FILL_NEVER;
}

enum fill_find fill_read(struct fill_reader *reader, uint64_t offset, struct span *bytes,
                         uint64_t *spooled) {
    struct fill *fill = reader->fill;
    release_held(reader);
    pthread_mutex_lock(&fill->lock);
    move_reader(fill, reader, offset);
    enum fill_find found = locate(fill, reader);
    if (found == FILL_IN_MEMORY)
        *bytes = window_hold(&fill->window, offset, &reader->held);
    reader->is_waiting = found == FILL_NOT_YET;
    *spooled = fill->spooled;
    pthread_mutex_unlock(&fill->lock);
    if (reader->held)
        reactor_defer(reader->waker.reactor, &reader->release);
    return found;
}
