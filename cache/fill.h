/* A response on its way into the cache. One fetch feeds it, and any number of requests on any
 * reactor read it at their own offsets. Its newest bytes are in a window in memory; a body that is
 * too large for a segment also goes to a spool, where readers that lag behind find it.
 *
 * This file is the shared state and the readers' side; cache/fill_feed.h is the fetch's. */
#ifndef CACHE_FILL_H
#define CACHE_FILL_H

#include "cache/digest.h"
#include "cache/reason.h"
#include "cache/store/spool.h"
#include "cache/store/store.h"
#include "cache/window.h"
#include "core/waker.h"

/* What all fills share. It is part of the registry. */
struct fill_shared {
    struct store *store;
    atomic_size_t count, memory;
    atomic_size_t
        refused; /* fills that there was no room for, in number, in memory or on the disk */
};

enum fill_phase {
    FILL_PENDING, /* the head has not come */
    FILL_STREAMING,
    FILL_COMPLETE,
    FILL_PASSED, /* the response is for the client that asked, alone */
    FILL_FAILED,
};

/* What a fill is at one moment. */
struct fill_state {
    enum fill_phase phase;
    enum reason refusal; /* once set, nobody new joins, and nothing is submitted */
    /* Once the head has come. The length may be unknown until the end. What it points to lasts as
     * long as the fill. */
    struct entry entry;
    struct span small_body; /* once complete, if it is in memory */
    uint64_t received;
    int64_t fed_at;          /* when the origin last sent something, on the cache's clock */
    bool lacks_close_notify; /* it failed only in that TLS did not confirm the end of the body */
    bool refreshed; /* a stored response with a new head: its body does not come through here */
    bool personal;  /* not even for those who were waiting */
    bool submitted; /* the writer has it */
    bool committed; /* and is done with it */
};

/* A client that tries again had better not join the very fetch that it gave up on. */
static inline bool fill_has_gone_silent(const struct fill_state *state, int64_t now) {
    return state->phase == FILL_STREAMING && now - state->fed_at > MINUTE;
}

struct fill {
    /* Set before anyone else sees it. */
    struct fill_shared *shared;
    struct span url;
    uint64_t hash, serial;
    int64_t started;         /* on the cache's clock */
    struct variant expected; /* the variant asked for, if the URL's Vary was known */
    bool awaitable;          /* the request is one whose answer others could use */

    atomic_uint references;
    struct link link; /* the registry's, under its lock */

    /* Guards the rest, and the readers' shared fields. It may be taken under a bucket's lock. Under
     * it, only mailboxes and the store's queues are locked. */
    pthread_mutex_t lock;
    struct fill_state state;
    struct entry_copy *text; /* what state.entry points to */
    struct window window;
    struct list readers;
    struct waker *feeder; /* NULL once the fetch has gone */
    bool feeder_is_waiting;
    int64_t stalled_since; /* 0 while the window has room */

    /* Set before the head, if the body must have a digest. It is used by whoever gives the body to
     * the store: the spool's job, or for a small one, the fetch. */
    struct digest_check *digest;
    struct spool *spool;
    uint64_t spooled;
    bool spool_given_up, spool_is_busy;
    struct window_buffer *small_buffer;
    struct iovec *parts; /* of a complete body that has no spool */
    int part_count;
    struct job job;
    struct store_change change;
};

/* The caller holds the one reference. NULL if memory ran out. */
struct fill *fill_new(struct fill_shared *shared, struct span url, uint64_t hash);
struct fill *fill_hold(struct fill *fill);
/* Accepts NULL. */
void fill_release(struct fill *fill);

struct fill_state fill_inspect(struct fill *fill);
bool fill_has_readers(struct fill *fill);
/* Keeps it from being stored or joined, and returns what it was before. The caller takes it out of
 * the registry. */
struct fill_state fill_refuse_as_purged(struct fill *fill);

/* It lives in the request's memory. A zeroed one has not joined. */
struct fill_reader {
    struct fill *fill;
    struct window_buffer *held; /* has the bytes that were last found */
    struct task release;        /* lets go of it at the end of the reactor's pass */

    struct waker waker; /* the rest is under the fill's lock */
    struct link link;
    uint64_t offset; /* it needs nothing before this */
    int64_t moved_at;
    bool is_waiting, is_cut_off;
};

/* False if the fill admits nobody new. `wake` is scheduled when the phase changes or it is
 * committed. */
bool fill_join(struct fill *fill, struct fill_reader *reader, struct reactor *reactor,
               struct task *wake);
/* Harmless on a reader that has not joined. */
void fill_leave(struct fill_reader *reader);

enum fill_find {
    FILL_IN_MEMORY,
    FILL_IN_SPOOL,
    FILL_NOT_YET, /* `wake` will be scheduled */
    FILL_AT_END,
    FILL_NEVER, /* the response broke off, or this reader held the others back */
};

/* Finds the body from `offset`, which must not go backwards while the fill grows. In memory, it is
 * *bytes, valid until the next call or the return to the loop. In the spool, which is then
 * fill->spool, it runs to *spooled, which is 0 if there is no spool. */
enum fill_find fill_read(struct fill_reader *reader, uint64_t offset, struct span *bytes,
                         uint64_t *spooled);

/* For cache/fill_feed.c, under the lock. */
void fill_wake_readers(struct fill *fill, bool all);

#endif
