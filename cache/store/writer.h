/* Makes every change to the database, in batches, and loads the index. It has no thread of its own:
 * cache/store/keeper.h drives it. */
#ifndef CACHE_STORE_WRITER_H
#define CACHE_STORE_WRITER_H

#include "cache/store/batch.h"
#include "cache/store/change.h"

struct writer;

/* NULL if memory ran out. */
struct writer *writer_new(const struct batch_setting *setting);
/* Accepts NULL. */
void writer_free(struct writer *writer);

/* For a database that has just been opened. Unless these are the totals that it knows, it forgets
 * the one before. What was fetched before `first_serial` will not be stored. */
void writer_resume(struct writer *writer, const struct totals *totals, uint64_t first_serial);

/* Takes over the changes, in order. */
void writer_add(struct writer *writer, struct list *changes);
/* Runs one batch if it is behind or `is_wanted`, and loads some of the index. While the database is
 * detached, it adds and evicts nothing; while it is closed, every change fails. True if there is
 * more to do at once. */
bool writer_work(struct writer *writer, bool is_wanted);
/* Evicts until the cache is within its size. */
void writer_evict_now(struct writer *writer);
/* Runs `work`, which may be NULL, in a batch of its own. False if that failed. */
bool writer_transact(struct writer *writer, void (*work)(struct batch *batch, void *context),
                     void *context);

/* Whether it has changes to make, or their orphans to remove. */
bool writer_has_changes(const struct writer *writer);
bool writer_owes_eviction(const struct writer *writer);
const struct ledger *writer_ledger(const struct writer *writer);
/* When the last batch ended, on the steady clock. */
int64_t writer_last_batch(const struct writer *writer);

struct writer_figures {
    uint64_t objects, bytes;           /* committed; bytes of bodies */
    uint64_t stored, evicted, damaged; /* in this run; unreadable records that it has removed */
};

/* Any thread. */
struct writer_figures writer_figures(const struct writer *writer);

#endif
