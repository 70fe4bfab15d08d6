#include "cache/store/writer.h"

#include <errno.h>
#include <stdlib.h>

#include "cache/store/apply.h"
#include "cache/store/evict.h"
#include "core/clock.h"
#include "core/counter.h"
#include "core/thread.h"

/* Changes that nobody waits for are gathered until this long after the last batch. */
#define GATHERING_TIME 50
/* The pages that a batch replaces stay in the file, so a small cache takes small batches. */
#define SMALLEST_BUDGET (32 * KIB)
#define LARGEST_BUDGET (16 * MIB)
#define TIGHT_BUDGET (256 * KIB) /* fits in the room that is kept for a full disk */
#define INDEX_STEP 8192
/* A full disk costs a tier one in so many of its objects. */
#define SHED_SHARE 16

struct writer {
    struct database *database;
    struct index *index;
    struct quota *quota;
    const struct state_record *identity;
    pthread_t thread;
    bool started;
    uint64_t budget;

    struct counter objects, bytes, stored, evicted, damaged; /* for other threads to read */

    pthread_mutex_t lock; /* guards this group; nothing is locked under it */
    pthread_cond_t called;
    struct list inbox;
    uint64_t inbox_bytes;
    bool wanted, urgent, stopping, stopped;

    /* The rest is the thread's own. */
    struct ledger ledger;
    struct s3fifo policies[TIERS];
    struct buffer orphans;
    struct list waiting;  /* changes that have not begun */
    struct list removals; /* long ones, of which the first is under way */
    struct removal_progress progress;
    bool progress_is_begun;
    bool owes_eviction;
    bool cautious;        /* the last batch failed, so this one is small and only removes */
    uint64_t shed_credit; /* the count of stored objects from which a full disk may evict again */
    int64_t last_batch;
};

static struct store_change *change_of(struct link *link) {
    return OWNER_OF(link, struct store_change, link);
}

static bool adds(const struct store_change *change) {
    return change->action == STORE_PUT || change->action == STORE_UPDATE;
}

static bool has_changes(const struct writer *writer) {
    return !list_is_empty(&writer->waiting) || !list_is_empty(&writer->removals);
}

static struct batch new_batch(struct writer *writer) {
    bool disk_is_tight = writer->cautious || !quota_is_accepting(writer->quota);
    return (struct batch){.database = writer->database,
                          .index = writer->index,
                          .quota = writer->quota,
                          .identity = writer->identity,
                          .ledger = writer->ledger,
                          .policies = writer->policies,
                          .orphans = &writer->orphans,
                          .budget =
                              disk_is_tight ? MIN(writer->budget, TIGHT_BUDGET) : writer->budget};
}

static void publish(struct writer *writer) {
    const struct totals *totals = &writer->ledger.totals;
    counter_set(&writer->objects, totals->objects);
    counter_set(&writer->bytes, totals->body_bytes);
    counter_set(&writer->stored, writer->ledger.stored);
    counter_set(&writer->evicted, writer->ledger.evicted);
}

static bool end_batch(struct writer *writer, struct batch *batch) {
    int error = batch_end(batch);
    writer->last_batch = clock_steady();
    if (error) {
        database_note_error(writer->database, error);
        if (!writer->database->broken)
            quota_note_failure(writer->quota, TIER_MAP, error);
        return false;
    }
    writer->ledger = batch->ledger;
    publish(writer);
    if (batch->adds)
        quota_note_success(writer->quota);
    return true;
}

static void record_outcome(struct store_change *change, const struct removal_progress *removal) {
    change->objects = removal->objects;
    change->bytes = removal->bytes;
    change->damaged = removal->damaged;
}

/* False if it must wait for the next batch. */
static bool apply(struct writer *writer, struct batch *batch, struct store_change *change) {
    struct removal_progress removal = {0};
    if (adds(change) && writer->cautious)
        change->failed = true;
    else if (change->action == STORE_PUT)
        return apply_put(batch, change);
    else if (change->action == STORE_UPDATE)
        apply_update(batch, change);
    else if (scan_start(&removal.scan, &change->selector))
        apply_removal(batch, change, &removal);
    else
        change->failed = true;
    record_outcome(change, &removal);
    return true;
}

static void apply_waiting(struct writer *writer, struct batch *batch, struct list *applied) {
    LIST_EACH (link, &writer->waiting) {
        struct store_change *change = change_of(link);
        bool is_long = !adds(change) && change->selector.kind != SELECT_URL;
        if (!batch_has_room(batch) || (!is_long && !apply(writer, batch, change)))
            return;
        link_remove(link);
        list_append(is_long ? &writer->removals : applied, link);
    }
}

/* It has half a budget of its own, so that neither it nor the other changes can be starved. */
static bool advance_removal(struct writer *writer, struct batch *batch,
                            struct removal_progress *progress) {
    struct store_change *change = change_of(list_first(&writer->removals));
    if (!writer->progress_is_begun) {
        writer->progress = (struct removal_progress){0};
        /* Only a selector by URL needs memory. */
        writer->progress_is_begun = scan_start(&writer->progress.scan, &change->selector);
    }
    *progress = writer->progress;
    batch->budget = MAX(batch->budget, batch->spent + batch->budget / 2);
    return apply_removal(batch, change, progress);
}

static int compare_queue_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static void end_removal(struct writer *writer, struct list *ended) {
    struct link *link = list_shift(&writer->removals);
    /* In order, many of them share a page. */
    if (buffer_length(&writer->orphans))
        qsort(writer->orphans.data + writer->orphans.start,
              buffer_length(&writer->orphans) / sizeof(uint64_t), sizeof(uint64_t),
              compare_queue_keys);
    record_outcome(change_of(link), &writer->progress);
    writer->progress_is_begun = false;
    list_append(ended, link);
}

/* What was to be added is given up. Removals get one more try, by themselves. */
static void recover(struct writer *writer, struct list *ended) {
    const struct database *database = writer->database;
    struct list retried;
    list_init(&retried);
    bool hopeless = writer->cautious || database->broken;
    list_take_all(ended, &writer->waiting);
    while (hopeless && !list_is_empty(&writer->removals))
        end_removal(writer, ended);
    LIST_EACH (link, ended) {
        struct store_change *change = change_of(link);
        change->objects = change->bytes = change->damaged = 0;
        if (adds(change) || hopeless) {
            /* Nothing in a database that is marked as damaged will ever be served again. */
            change->failed = adds(change) || !database->has_damage_marker;
        } else {
            link_remove(link);
            list_append(&retried, link);
        }
    }
    list_take_all(&writer->waiting, &retried);
    writer->cautious = has_changes(writer);
    writer->owes_eviction = false;
}

/* When the disk is smaller than cache-size, evicting lets new objects in. When something else is
 * filling it, evicting would never end, so it is repeated only if it helped. */
static void plan_shedding(struct writer *writer) {
    struct ledger *ledger = &writer->ledger;
    bool map_refused = quota_take_refusal(writer->quota, TIER_MAP);
    bool files_refused = quota_take_refusal(writer->quota, TIER_FILES);
    if (!(map_refused || files_refused) || ledger->stored < writer->shed_credit)
        return;
    ledger->to_shed[TIER_FILES] = s3fifo_objects(&ledger->totals.tiers[TIER_FILES]) / SHED_SHARE;
    if (map_refused)
        ledger->to_shed[TIER_MAP] = s3fifo_objects(&ledger->totals.tiers[TIER_MAP]) / SHED_SHARE;
    writer->shed_credit =
        ledger->stored + (ledger->to_shed[TIER_MAP] + ledger->to_shed[TIER_FILES] + 1) / 2;
}

static void run_batch(struct writer *writer) {
    struct list ended;
    list_init(&ended);
    plan_shedding(writer);
    struct batch batch = new_batch(writer);
    batch_begin(&batch);
    apply_waiting(writer, &batch, &ended);
    struct removal_progress progress;
    bool removing = !list_is_empty(&writer->removals);
    bool removed = removing && advance_removal(writer, &batch, &progress);
    bool within_size = evict_for(&batch, 0);
    if (!removing && !writer->cautious)
        evict_orphans(&batch);
    uint64_t file_size = writer->database->file_size;
    if (end_batch(writer, &batch)) {
        if (removing)
            writer->progress = progress;
        if (removed)
            end_removal(writer, &ended);
        /* A longer file leaves less for the body files. */
        writer->owes_eviction = !within_size || writer->database->file_size > file_size;
        writer->cautious = false;
    } else {
        recover(writer, &ended);
    }
    for (struct link *link; (link = list_shift(&ended));) {
        counter_add(&writer->damaged, change_of(link)->damaged);
        change_of(link)->done(change_of(link));
    }
}

static int index_some(void *context, MDB_cursor *queue) {
    struct writer *writer = context;
    struct index *index = writer->index;
    if (!index_reserve(index, INDEX_STEP))
        return ENOMEM;
    for (size_t i = 0; i < INDEX_STEP; i++) {
        struct queue_record queued;
        int error = database_seek_queue_record(queue, writer->ledger.unindexed, &queued);
        if (error)
            return error;
        index_add(index, batch_name_of(record_key_as(&queued.key, RECORD_HEAD)), INDEX_NEVER);
        writer->ledger.unindexed = queued.queue_key + 1;
    }
    return 0;
}

/* False if it should not be tried again at once. */
static bool load_index(struct writer *writer) {
    if (writer->index->complete)
        return false;
    int error = database_read(writer->database, writer->database->queue, index_some, writer);
    if (error == MDB_NOTFOUND) {
        writer->ledger.unindexed = UINT64_MAX;
        writer->index->complete = true;
    }
    return !error;
}

enum calling { CALLED_FOR_NOTHING, CALLED_FOR_BATCH, CALLED_TO_STOP };

static enum calling await_call(struct writer *writer, bool busy) {
    pthread_mutex_lock(&writer->lock);
    while (!busy && !writer->wanted && !writer->stopping)
        pthread_cond_wait(&writer->called, &writer->lock);
    bool gathering = !busy;
    while (gathering && !writer->urgent && !writer->stopping)
        gathering =
            thread_wait_until(&writer->called, &writer->lock, writer->last_batch + GATHERING_TIME);
    list_take_all(&writer->waiting, &writer->inbox);
    enum calling calling = writer->wanted ? CALLED_FOR_BATCH : CALLED_FOR_NOTHING;
    if (writer->stopping && !has_changes(writer) && !buffer_length(&writer->orphans)) {
        writer->stopped = true;
        calling = CALLED_TO_STOP;
    }
    writer->wanted = writer->urgent = false;
    writer->inbox_bytes = 0;
    pthread_mutex_unlock(&writer->lock);
    return calling;
}

static void *run(void *argument) {
    struct writer *writer = argument;
    for (bool loading = true;; loading = load_index(writer)) {
        bool behind =
            has_changes(writer) || writer->owes_eviction || buffer_length(&writer->orphans);
        enum calling calling = await_call(writer, behind || loading);
        if (calling == CALLED_TO_STOP)
            break;
        if (behind || calling == CALLED_FOR_BATCH)
            run_batch(writer);
    }
    writer_save_state(writer);
    return NULL;
}

struct writer *writer_new(const struct writer_options *options) {
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->database = options->database;
    writer->index = options->index;
    writer->quota = options->quota;
    writer->identity = options->identity;
    writer->budget = MIN(MAX(writer->quota->ceiling / 32, SMALLEST_BUDGET), LARGEST_BUDGET);
    writer->ledger.totals = writer->identity->totals;
    writer->owes_eviction = true;
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->called, NULL);
    list_init(&writer->inbox);
    list_init(&writer->waiting);
    list_init(&writer->removals);
    publish(writer);
    if (counter_get(&writer->objects) == 0)
        load_index(writer);
    return writer;
}

void writer_free(struct writer *writer) {
    if (!writer)
        return;
    for (size_t tier = 0; tier < TIERS; tier++)
        s3fifo_free(&writer->policies[tier]);
    buffer_free(&writer->orphans);
    pthread_cond_destroy(&writer->called);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

void writer_save_state(struct writer *writer) {
    struct batch batch = new_batch(writer);
    batch_begin(&batch);
    batch.changed = true;
    end_batch(writer, &batch);
}

void writer_evict_now(struct writer *writer) {
    while (writer->owes_eviction)
        run_batch(writer);
}

bool writer_start(struct writer *writer) {
    writer->started = thread_start(&writer->thread, "store-writer", run, writer);
    return writer->started;
}

void writer_stop(struct writer *writer) {
    if (!writer || !writer->started)
        return;
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_signal(&writer->called);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    writer->started = false;
}

/* Under the lock. While the thread is gathering, only urgency is news to it. */
static void call(struct writer *writer, bool urgent) {
    if (!writer->wanted || (urgent && !writer->urgent))
        pthread_cond_signal(&writer->called);
    writer->wanted = true;
    writer->urgent |= urgent;
}

void writer_submit(struct writer *writer, struct store_change *change) {
    change->failed = false;
    change->objects = change->bytes = change->damaged = 0;
    pthread_mutex_lock(&writer->lock);
    bool accepted = !writer->stopped;
    if (accepted) {
        list_append(&writer->inbox, &change->link);
        writer->inbox_bytes += change->body.length + QUOTA_BLOCK;
        call(writer, change->durable || change->action == STORE_COUNT ||
                         writer->inbox_bytes >= writer->budget);
    }
    pthread_mutex_unlock(&writer->lock);
    if (!accepted) {
        change->failed = true;
        change->done(change);
    }
}

void writer_ask_for_room(struct writer *writer, bool urgent) {
    pthread_mutex_lock(&writer->lock);
    call(writer, urgent);
    pthread_mutex_unlock(&writer->lock);
}

struct writer_figures writer_figures(const struct writer *writer) {
    return (struct writer_figures){.objects = counter_get(&writer->objects),
                                   .bytes = counter_get(&writer->bytes),
                                   .stored = counter_get(&writer->stored),
                                   .evicted = counter_get(&writer->evicted),
                                   .damaged = counter_get(&writer->damaged)};
}
