/* One write transaction, and what must happen in memory and in the folder once it has committed.
 * For the writer. After the first error every step does nothing, so callers check once. */
#ifndef CACHE_STORE_BATCH_H
#define CACHE_STORE_BATCH_H

#include "cache/store/database.h"
#include "cache/store/index.h"
#include "cache/store/space.h"
#include "cache/store/spool.h"
#include "core/buffer.h"

/* What the writer carries from one batch to the next. */
struct ledger {
    struct totals totals;
    uint64_t unindexed;       /* the index has the tickets before this place */
    uint64_t to_shed[TIERS];  /* objects to evict because the disk is full */
    uint64_t stored, evicted; /* in this run */
};

struct batch {
    struct database *database;
    struct index *index;
    struct space *space;
    const struct state_record *identity; /* as at the start of this run */
    struct ledger ledger;    /* a copy, which replaces the writer's if the batch commits */
    struct s3fifo *policies; /* one for each tier */
    struct buffer *retired;  /* places of tickets whose entries are gone */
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

/* The fields down to `retired` are set, as is `budget`, and the rest is zero. */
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
bool batch_read_ticket(struct batch *batch, uint64_t place, struct ticket *ticket);

void batch_write_head(struct batch *batch, struct record_key *key, const struct head_record *head);
void batch_write_body(struct batch *batch, struct record_key *key, struct span body);
/* Has the database name the spool's file. */
void batch_adopt(struct batch *batch, struct spool *spool);

/* The next place at the young end of a queue. */
uint64_t batch_new_place(struct batch *batch, enum tier tier, enum s3fifo_queue queue);
/* Files a ticket. With `former`, that one goes, and its entry keeps its hits. */
void batch_write_ticket(struct batch *batch, const struct ticket *ticket,
                        const struct ticket *former);
/* Removes a ticket, and its body file. */
void batch_erase_ticket(struct batch *batch, const struct ticket *ticket);
/* Removes the body that a ticket stands for, from the map or the folder. */
void batch_erase_body(struct batch *batch, const struct ticket *ticket);
/* Removes a record, and if it is a head, the small body behind it. The key may be in the map. */
void batch_erase_records(struct batch *batch, struct span key);
/* Removes an entry whose head is sound, with all that belongs to it. */
void batch_erase_entry(struct batch *batch, struct span key, uint64_t place);
/* The same, but the ticket may only be added to `retired`. Neighbouring entries have their tickets
 * all over the queues, and removing those is most of the work of a long purge. */
void batch_retire_entry(struct batch *batch, struct span key, uint64_t place);

#endif
