#include "cache/fill_feed.h"

#include <stdlib.h>

#include "cache/registry.h"
#include "http/head.h"

#define SMALL_WINDOW (2 * WINDOW_BUFFER_SIZE)
#define SPOOL_BATCH (4 * WINDOW_BUFFER_SIZE) /* the least that is worth a job, before the end */
#define DISK_PATIENCE (5 * SECOND)
#define READER_PATIENCE (10 * SECOND)

static void lock(struct fill *fill) {
    pthread_mutex_lock(&fill->lock);
}

/* Leaving the registry takes a bucket's lock, so it waits until this one is free. */
static void unlock(struct fill *fill) {
    enum reason refusal = fill->state.submitted ? REASON_NONE : fill->state.refusal;
    pthread_mutex_unlock(&fill->lock);
    if (refusal)
        registry_remove(fill, refusal);
}

static void refuse(struct fill *fill, enum reason reason) {
    if (!fill->state.refusal)
        fill->state.refusal = reason;
}

/* From here on the window alone carries the body, at its slowest reader's pace. */
static void give_up_spool(struct fill *fill, enum reason reason) {
    refuse(fill, reason);
    fill->spool_given_up = true;
}

static void enter(struct fill *fill, enum fill_phase phase) {
    fill->state.phase = phase;
    fill_wake_readers(fill, true);
}

static void on_committed(struct store_change *change) {
    struct fill *fill = OWNER_OF(change, struct fill, change);
    registry_remove(fill, change->failed ? REASON_DISK : REASON_NONE);
    lock(fill);
    fill->state.committed = true;
    if (!entry_body_is_small(&fill->state.entry))
        fill_wake_readers(fill, true);
    unlock(fill);
    fill_release(fill);
}

/* Under the lock, so that a purge either refuses it first or queues its removal behind it. */
static void submit(struct fill *fill) {
    if (fill->state.refusal)
        return;
    fill->state.submitted = true;
    fill->change = (struct store_change){.action = fill->state.refreshed ? STORE_UPDATE : STORE_PUT,
                                         .entry = &fill->state.entry,
                                         .parts = fill->parts,
                                         .part_count = fill->part_count,
                                         .spool = fill->spool,
                                         .done = on_committed};
    store_submit(fill->shared->store, &fill_hold(fill)->change);
}

/* Each fill then gives its bytes to the disk as they come, and keeps none. */
static bool memory_is_tight(const struct fill *fill) {
    return fill->shared->memory >= FEED_MEMORY_LIMIT / 16;
}

static bool spool_has_work(const struct fill *fill) {
    if (!fill->spool || fill->spool_given_up)
        return false;
    uint64_t waiting = fill->state.received - fill->spooled;
    if (fill->state.phase == FILL_COMPLETE)
        return waiting || !(fill->state.submitted || fill->state.refusal);
    return waiting >= SPOOL_BATCH ||
           (waiting && (fill->feeder_is_waiting || memory_is_tight(fill)));
}

/* These two are entered with the lock, and let go of it while they wait for the disk. */

static void append_to_spool(struct fill *fill) {
    struct iovec parts[WINDOW_BUFFERS];
    struct window_buffer *held[WINDOW_BUFFERS];
    int count = 0;
    uint64_t end = fill->spooled;
    for (; end < fill->state.received; count++) {
        struct span bytes = window_hold(&fill->window, end, &held[count]);
        parts[count] = (struct iovec){(void *)bytes.data, bytes.length};
        end += bytes.length;
    }
    unlock(fill);
    for (int i = 0; i < count; i++)
        digest_check_add(fill->digest, (struct span){parts[i].iov_base, parts[i].iov_len});
    bool has_room = spool_promise(fill->spool, end);
    fill->shared->refused += !has_room;
    bool written = has_room && spool_append(fill->spool, parts, count);
    while (count)
        window_buffer_release(held[--count]);
    lock(fill);
    if (written)
        fill->spooled = end;
    else
        give_up_spool(fill, has_room ? REASON_DISK : REASON_BUSY);
    if (fill->spooled == fill->state.received &&
        (fill->state.phase == FILL_COMPLETE || memory_is_tight(fill)))
        window_clear(&fill->window);
    window_drop_before(&fill->window, fill->spooled);
    if (fill->feeder && (fill->feeder_is_waiting || !written))
        waker_wake(fill->feeder);
}

static void finish_spool(struct fill *fill) {
    window_clear(&fill->window);
    unlock(fill);
    bool is_genuine = digest_check_passes(fill->digest);
    bool synced = is_genuine && spool_finish(fill->spool);
    lock(fill);
    if (!synced)
        refuse(fill, is_genuine ? REASON_DISK : REASON_DIGEST);
    submit(fill);
}

/* Goes to the back of the queue after each step, so that fills take turns. When the pool takes no
 * more, as at shutdown, it carries on here. */
static void run_spool(struct job *job) {
    struct fill *fill = OWNER_OF(job, struct fill, job);
    lock(fill);
    bool requeued = false;
    while (!requeued && spool_has_work(fill)) {
        if (fill->spooled < fill->state.received)
            append_to_spool(fill);
        else
            finish_spool(fill);
        if (spool_has_work(fill)) {
            fill_hold(fill);
            requeued = store_submit_write(fill->shared->store, job);
            fill->references -= !requeued;
        }
    }
    fill->spool_is_busy = requeued;
    if (fill->state.refusal)
        fill_wake_readers(fill, true); /* one may be waiting for the commit */
    unlock(fill);
    fill_release(fill);
}

static bool needs_spool(const struct fill *fill, uint64_t length, uint64_t received) {
    bool is_known = length != HTTP_UNKNOWN_LENGTH;
    uint64_t size = is_known ? length : received;
    bool is_short_of_memory =
        is_known ? fill->shared->memory >= FEED_MEMORY_LIMIT / 4 : memory_is_tight(fill);
    return size > ENTRY_SMALL_BODY_LIMIT &&
           (size > store_segment_body_limit(fill->shared->store) || fill->digest ||
            fill->feeder_is_waiting || is_short_of_memory);
}

static void begin_spool_if_needed(struct fill *fill) {
    if (!fill->spool && !fill->spool_given_up &&
        needs_spool(fill, fill->state.entry.length, fill->state.received) &&
        !(fill->spool = store_spool_new(fill->shared->store, fill->serial)))
        give_up_spool(fill, REASON_BUSY);
}

static void tend_spool(struct fill *fill) {
    if (fill->spool_is_busy || !spool_has_work(fill))
        return;
    fill->job = (struct job){.work = run_spool};
    fill->spool_is_busy = store_submit_write(fill->shared->store, &fill->job);
    if (fill->spool_is_busy)
        fill_hold(fill); /* in time: the job begins by taking the lock */
    else
        give_up_spool(fill, REASON_DISK);
}

void feed_attach(struct fill *fill, struct waker *feeder) {
    lock(fill);
    fill->feeder = feeder;
    pthread_mutex_unlock(&fill->lock);
}

void feed_detach(struct fill *fill, enum reason reason) {
    lock(fill);
    fill->feeder = NULL;
    if (fill->state.phase != FILL_PENDING && fill->state.phase != FILL_STREAMING) {
        pthread_mutex_unlock(&fill->lock);
        return;
    }
    give_up_spool(fill, reason);
    enter(fill, FILL_FAILED);
    unlock(fill);
}

void feed_note_bare_close(struct fill *fill) {
    lock(fill);
    fill->state.lacks_close_notify = true;
    pthread_mutex_unlock(&fill->lock);
}

static bool take_head(struct fill *fill, const struct entry *entry, struct span small_body) {
    struct entry_copy *text = entry_copy(entry, small_body);
    if (!text)
        return false;
    lock(fill);
    fill->text = text;
    fill->state.entry = text->entry;
    fill->state.fed_at = store_now(fill->shared->store);
    fill->state.small_body = text->body;
    return true;
}

bool feed_begin(struct fill *fill, const struct entry *entry) {
    struct spool *spool = NULL;
    bool has_room = !needs_spool(fill, entry->length, 0) ||
                    ((spool = store_spool_new(fill->shared->store, fill->serial)) &&
                     spool_promise(spool, entry->length));
    if (!has_room || !take_head(fill, entry, SPAN(""))) {
        fill->shared->refused += !has_room;
        spool_release(spool);
        return false;
    }
    fill->spool = spool;
    enter(fill, FILL_STREAMING);
    unlock(fill);
    return true;
}

bool feed_refresh(struct fill *fill, const struct entry *entry, struct span small_body,
                  enum reason refusal) {
    if (!take_head(fill, entry, small_body))
        return false;
    fill->state.refreshed = true;
    fill->state.personal = refusal != REASON_NONE;
    refuse(fill, refusal);
    enter(fill, FILL_COMPLETE);
    submit(fill);
    unlock(fill);
    return true;
}

void feed_decline(struct fill *fill, enum fill_phase phase, enum reason refusal) {
    lock(fill);
    refuse(fill, refusal);
    enter(fill, phase);
    unlock(fill);
}

static uint64_t slowest_offset(const struct fill *fill) {
    uint64_t slowest = fill->state.received;
    LIST_EACH (link, &fill->readers) {
        const struct fill_reader *reader = OWNER_OF(link, struct fill_reader, link);
        if (!reader->is_cut_off)
            slowest = MIN(slowest, reader->offset);
    }
    return slowest;
}

static void cut_off_stragglers(struct fill *fill, int64_t now) {
    bool anyone_waits = false;
    LIST_EACH (link, &fill->readers)
        anyone_waits |= OWNER_OF(link, struct fill_reader, link)->is_waiting;
    LIST_EACH (link, &fill->readers) {
        struct fill_reader *reader = OWNER_OF(link, struct fill_reader, link);
        if (anyone_waits && reader->offset < window_first_end(&fill->window) &&
            now - reader->moved_at >= READER_PATIENCE) {
            reader->is_cut_off = true;
            waker_wake(&reader->waker);
        }
    }
}

/* Its room is then free for others, however long the rest of the body takes. */
static void release_spool_once_read(struct fill *fill) {
    if (!fill->spool || fill->spool_is_busy)
        return;
    LIST_EACH (link, &fill->readers) {
        if (OWNER_OF(link, struct fill_reader, link)->offset < fill->spooled)
            return;
    }
    spool_release(fill->spool);
    fill->spool = NULL;
    fill->spooled = 0;
}

static size_t measure_room(struct fill *fill) {
    if (fill->spool_given_up) {
        window_drop_before(&fill->window, slowest_offset(fill));
        release_spool_once_read(fill);
    }
    size_t size = fill->shared->memory < FEED_MEMORY_LIMIT / 4 ? WINDOW_SIZE : SMALL_WINDOW;
    size_t used = fill->window.end - window_base(&fill->window);
    return size - MIN(used, size);
}

static void handle_stall(struct fill *fill, int64_t now) {
    if (!fill->stalled_since)
        fill->stalled_since = now;
    if (!fill->spool_given_up && now - fill->stalled_since >= DISK_PATIENCE)
        give_up_spool(fill, REASON_DISK);
    if (fill->spool_given_up && now - fill->stalled_since >= READER_PATIENCE)
        cut_off_stragglers(fill, now);
    fill->feeder_is_waiting = true;
    begin_spool_if_needed(fill);
    tend_spool(fill);
}

size_t feed_room(struct fill *fill, int64_t steady_now) {
    lock(fill);
    size_t room = measure_room(fill);
    if (!room) {
        handle_stall(fill, steady_now);
        room = measure_room(fill);
    }
    if (room) {
        fill->stalled_since = 0;
        fill->feeder_is_waiting = false;
    }
    unlock(fill);
    return room;
}

/* The window keeps the buffers, since without a spool it drops nothing that is to be stored. */
static bool list_parts(struct fill *fill) {
    uint64_t length = fill->state.received;
    if (length &&
        !(fill->parts = malloc(howmany(length, WINDOW_BUFFER_SIZE) * sizeof *fill->parts)))
        return false;
    for (uint64_t offset = 0; offset < length; offset += WINDOW_BUFFER_SIZE) {
        struct window_buffer *held;
        struct span bytes = window_hold(&fill->window, offset, &held);
        fill->parts[fill->part_count++] = (struct iovec){(void *)bytes.data, bytes.length};
        window_buffer_release(held);
    }
    return true;
}

static void complete(struct fill *fill) {
    fill->state.entry.length = fill->state.received;
    enter(fill, FILL_COMPLETE);
    if (fill->spool || fill->state.refusal)
        return;
    if (fill->state.received && entry_body_is_small(&fill->state.entry))
        fill->state.small_body = window_hold(&fill->window, 0, &fill->small_buffer);
    digest_check_add(fill->digest, fill->state.small_body);
    if (!digest_check_passes(fill->digest))
        refuse(fill, REASON_DIGEST);
    else if (!list_parts(fill))
        refuse(fill, REASON_BUSY);
    submit(fill);
}

bool feed_add(struct fill *fill, struct span bytes, bool is_last, uint64_t size_limit) {
    lock(fill);
    bool added = window_add(&fill->window, bytes, fill->state.entry.length);
    fill->state.received = fill->window.end;
    fill->state.fed_at = store_now(fill->shared->store);
    if (fill->state.received > size_limit)
        give_up_spool(fill, REASON_TOO_LARGE);
    begin_spool_if_needed(fill);
    if (added && is_last)
        complete(fill);
    else
        fill_wake_readers(fill, false);
    tend_spool(fill);
    unlock(fill);
    return added;
}
