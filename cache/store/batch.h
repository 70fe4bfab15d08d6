/* One write transaction, and what must happen in memory and in the folder once it has committed.
 * For the writer. After the first error every step does nothing, so callers check once. */
#ifndef CACHE_STORE_BATCH_H
#define CACHE_STORE_BATCH_H

#include "cache/store/database.h"
#include "cache/store/index.h"
#include "cache/store/quota.h"
#include "cache/store/spool.h"
#include "core/buffer.h"

/* What the writer carries from one batch to the next. */
struct ledger {
    struct totals totals;
    uint64_t unindexed;       /* the index has the queue records before this queue key */
    uint64_t to_shed[TIERS];  /* objects to evict because the disk is full */
    uint64_t stored, evicted; /* in this run */
};

struct batch {
    struct database *database;
    struct index *index;
    struct quota *quota;
    const struct state_record *identity; /* as at the start of this run */
    struct ledger ledger;    /* a copy, which replaces the writer's if the batch commits */
    struct s3fifo *policies; /* one for each tier */
    struct buffer *orphans;  /* keys of queue records whose entries are gone */
    MDB_txn *txn;
    MDB_cursor *meta, *entries, *queue, *files;
    int error;

    uint64_t allowances[TIERS];
    uint64_t budget, spent; /* estimates of the bytes that it may write, and will */
    bool changed;
    bool adds; /* it holds something that need not be stored */

    struct buffer effects, scratch;
    size_t index_additions;
};

/* The fields down to `orphans` are set, as is `budget`, and the rest is zero. */
void batch_begin(struct batch *batch);
/* Commits durably, unless nothing changed, and returns the batch's error. */
int batch_end(struct batch *batch);

static inline bool batch_has_room(const struct batch *batch) {
    return !batch->error && batch->spent < batch->budget;
}

/* Keeps the first error. True if `result` is 0; MDB_NOTFOUND is false, but no error. */
bool batch_check(struct batch *batch, int result);

/* The index's name for the entry with this head's key. */
uint64_t batch_name_of(struct span key);

bool batch_has_record(struct batch *batch, struct span key);
/* Each is false if the record is missing or damaged. A head points into the map until the next
 * change. */
bool batch_read_head(struct batch *batch, struct span key, struct head_record *head);
bool batch_read_queue_record(struct batch *batch, uint64_t queue_key, struct queue_record *queued);

void batch_write_head(struct batch *batch, struct record_key *key, const struct head_record *head);
void batch_write_body(struct batch *batch, struct record_key *key, struct span body);
/* Has the database name the spool's file. */
void batch_add_file(struct batch *batch, struct spool *spool);

/* The next key at the young end of a queue. */
uint64_t batch_new_queue_key(struct batch *batch, enum tier tier, enum s3fifo_queue queue);
/* Writes a queue record. With `former`, that one goes, and its entry keeps its hits. */
void batch_write_queue_record(struct batch *batch, const struct queue_record *queued,
                              const struct queue_record *former);
/* Removes a queue record, and its body file. */
void batch_erase_queue_record(struct batch *batch, const struct queue_record *queued);
/* Removes the body that a queue record stands for, from the map or the folder. */
void batch_erase_body(struct batch *batch, const struct queue_record *queued);
/* Removes a record, and if it is a head, the small body behind it. The key may be in the map. */
void batch_erase_records(struct batch *batch, struct span key);
/* Removes an entry whose head is sound, with all that belongs to it. */
void batch_erase_entry(struct batch *batch, struct span key, uint64_t queue_key);
/* The same, but the queue record may only be added to `orphans`. Neighbouring entries have their
 * queue records all over the queues, and removing those is most of the work of a long purge. */
void batch_erase_entry_lazily(struct batch *batch, struct span key, uint64_t queue_key);

#endif
