/* The thread that makes every change to the database, in batches, and that loads the index. */
#ifndef CACHE_STORE_WRITER_H
#define CACHE_STORE_WRITER_H

#include "cache/store/change.h"
#include "cache/store/database.h"
#include "cache/store/index.h"
#include "cache/store/quota.h"

struct writer;

/* What these point to must outlast the writer. */
struct writer_options {
    struct database *database; /* open */
    struct index *index;       /* empty; the writer loads it */
    struct quota *quota;
    const struct state_record *identity; /* as at the start of this run */
};

/* NULL if memory ran out. */
struct writer *writer_new(const struct writer_options *options);
/* The thread must not be running. Accepts NULL. */
void writer_free(struct writer *writer);

/* Before the thread starts, these work on the calling one. The first records the run and the clock;
 * the second evicts until the cache is within its size. */
void writer_save_state(struct writer *writer);
void writer_evict_now(struct writer *writer);

bool writer_start(struct writer *writer);
/* Finishes every change, and ends the thread. Later changes fail. */
void writer_stop(struct writer *writer);

/* Any thread. */
void writer_submit(struct writer *writer, struct store_change *change);
void writer_ask_for_room(struct writer *writer, bool urgent);

struct writer_figures {
    uint64_t objects, bytes;           /* committed; bytes of bodies */
    uint64_t stored, evicted, damaged; /* in this run; unreadable records that it has removed */
};

/* Any thread. */
struct writer_figures writer_figures(const struct writer *writer);

#endif
