#include "cache/store/batch.h"

#include <errno.h>

#include "cache/store/corruption_guard.h"
#include "core/clock.h"
#include "core/hash.h"

#define ORPHAN_LIMIT (8 * MIB)

/* Something to do after the commit. */
struct effect {
    enum { INDEX_ADD, INDEX_REMOVE, NOTE_ORPHAN, ADOPT_SPOOL, REMOVE_FILE } kind;
    union {
        uint64_t number; /* a name in the index, a queue key, or a body's serial */
        struct spool *spool;
    };
};

bool batch_check(struct batch *batch, int result) {
    if (!batch->error && result != MDB_NOTFOUND)
        batch->error = result;
    return result == 0;
}

static void defer(struct batch *batch, struct effect effect) {
    buffer_add(&batch->effects, (struct span){(const char *)&effect, sizeof effect});
    if (batch->effects.failed)
        batch_check(batch, ENOMEM);
}

/* A cursor spares the search from the root when its last key was on the same page. */

static bool get(struct batch *batch, MDB_cursor *table, struct span key, struct span *record) {
    return !batch->error && batch_check(batch, database_move(table, MDB_SET, &key, record));
}

static void put(struct batch *batch, MDB_cursor *table, struct span key, struct span record) {
    MDB_val key_value = database_value(key), value = database_value(record);
    if (!batch->error)
        batch_check(batch, mdb_cursor_put(table, &key_value, &value, 0));
    batch->changed = true;
    batch->spent += key.length + record.length;
}

/* False if there is no such record. */
static bool erase(struct batch *batch, MDB_cursor *table, struct span key, size_t *length) {
    struct span record = {0};
    batch->changed = true;
    bool is_found = get(batch, table, key, &record);
    if (length)
        *length = record.length;
    return is_found && batch_check(batch, database_check_deletable(batch->database, record)) &&
           batch_check(batch, mdb_cursor_del(table, 0));
}

/* Changing a record copies at least its page. */
static void spend_page(struct batch *batch) {
    batch->spent += batch->database->page_size;
}

uint64_t batch_name_of(struct span key) {
    struct variant variant = record_key_variant(key);
    return index_name(hash_bytes(record_key_text(key)), &variant);
}

bool batch_has_record(struct batch *batch, struct span key) {
    struct span record;
    return get(batch, batch->entries, key, &record);
}

bool batch_read_head(struct batch *batch, struct span key, struct head_record *head) {
    struct span record;
    return get(batch, batch->entries, key, &record) && head_record_decode(key, record, head);
}

bool batch_read_queue_record(struct batch *batch, uint64_t queue_key, struct queue_record *queued) {
    return !batch->error &&
           batch_check(batch, database_seek_queue_record(batch->queue, queue_key, queued)) &&
           queued->queue_key == queue_key;
}

void batch_write_head(struct batch *batch, struct record_key *key, const struct head_record *head) {
    /* Not in place, since the head may point into the record that it replaces. */
    size_t size = head_record_size(&head->entry);
    char *record = buffer_reserve(&batch->scratch, size);
    if (!batch_check(batch, record ? 0 : ENOMEM))
        return;
    struct span head_key = record_key_as(key, RECORD_HEAD);
    head_record_encode(head, head_key, record);
    put(batch, batch->entries, head_key, (struct span){record, size});
    spend_page(batch);
}

void batch_write_body(struct batch *batch, struct record_key *key, struct span body) {
    put(batch, batch->entries, record_key_as(key, RECORD_BODY), body);
    record_key_as(key, RECORD_HEAD);
    batch->ledger.totals.body_bytes += body.length;
}

void batch_add_file(struct batch *batch, struct spool *spool) {
    struct spool_file file = spool_describe(spool);
    uint64_t number;
    put(batch, batch->files, database_number_key(file.serial, &number), SPAN(""));
    defer(batch, (struct effect){ADOPT_SPOOL, .spool = spool});
    batch->allowances[TIER_FILES] += file.reserved;
}

uint64_t batch_new_queue_key(struct batch *batch, enum tier tier, enum s3fifo_queue queue) {
    return queue_key_make(tier, queue, batch->ledger.totals.next_position++);
}

/* `sign` is 1 or -1. */
static void count(struct batch *batch, const struct queue_record *queued, uint64_t sign) {
    struct s3fifo_load *load = &batch->ledger.totals.tiers[queue_key_tier(queued->queue_key)];
    load->objects[queue_key_queue(queued->queue_key)] += sign;
    load->bytes[queue_key_queue(queued->queue_key)] += sign * queued->charge;
    if (queue_key_tier(queued->queue_key) == TIER_FILES)
        batch->ledger.totals.body_bytes += sign * queued->length;
}

/* The index is left alone for a queue record that loading has yet to reach. */
static bool is_indexed(const struct batch *batch, const struct queue_record *queued) {
    return queued && queued->queue_key < batch->ledger.unindexed;
}

static void reindex(struct batch *batch, const struct queue_record *queued, bool was, bool is) {
    if (was == is)
        return;
    uint64_t name = batch_name_of((struct span){queued->key.bytes, queued->key.length});
    defer(batch, (struct effect){is ? INDEX_ADD : INDEX_REMOVE, .number = name});
    batch->index_additions += is;
}

static void dequeue(struct batch *batch, const struct queue_record *queued) {
    uint64_t number;
    if (!erase(batch, batch->queue, database_number_key(queued->queue_key, &number), NULL))
        batch_check(batch, MDB_CORRUPTED);
    count(batch, queued, (uint64_t)-1);
}

void batch_write_queue_record(struct batch *batch, const struct queue_record *queued,
                              const struct queue_record *former) {
    char record[QUEUE_RECORD_SIZE_LIMIT];
    uint64_t number;
    if (former)
        dequeue(batch, former);
    put(batch, batch->queue, database_number_key(queued->queue_key, &number),
        queue_record_encode(queued, record));
    count(batch, queued, 1);
    reindex(batch, queued, is_indexed(batch, former), is_indexed(batch, queued));
}

static void erase_file(struct batch *batch, uint64_t serial) {
    uint64_t number;
    erase(batch, batch->files, database_number_key(serial, &number), NULL);
    defer(batch, (struct effect){REMOVE_FILE, .number = serial});
}

/* Damage may have made the totals untrue, but must not make them absurd. */
static void deduct(uint64_t *total, uint64_t amount) {
    *total -= MIN(*total, amount);
}

static void erase_small_body(struct batch *batch, struct record_key *key) {
    size_t length;
    if (erase(batch, batch->entries, record_key_as(key, RECORD_BODY), &length))
        deduct(&batch->ledger.totals.body_bytes, length);
}

void batch_erase_body(struct batch *batch, const struct queue_record *queued) {
    struct record_key key = queued->key;
    if (queue_key_tier(queued->queue_key) == TIER_FILES)
        erase_file(batch, queued->body_serial);
    else
        erase_small_body(batch, &key);
}

void batch_erase_queue_record(struct batch *batch, const struct queue_record *queued) {
    dequeue(batch, queued);
    reindex(batch, queued, is_indexed(batch, queued), false);
    if (queue_key_tier(queued->queue_key) == TIER_FILES)
        erase_file(batch, queued->body_serial);
    spend_page(batch);
}

void batch_erase_records(struct batch *batch, struct span key) {
    struct record_key copy;
    key = record_key_copy(&copy, key);
    if (!erase(batch, batch->entries, key, NULL))
        batch_check(batch, MDB_CORRUPTED); /* it was seen, yet a search does not lead to it */
    if (record_key_is_head(key)) {
        deduct(&batch->ledger.totals.objects, 1);
        erase_small_body(batch, &copy);
    }
}

void batch_erase_entry(struct batch *batch, struct span key, uint64_t queue_key) {
    struct queue_record queued;
    batch_erase_records(batch, key);
    if (batch_read_queue_record(batch, queue_key, &queued))
        batch_erase_queue_record(batch, &queued);
}

void batch_erase_entry_lazily(struct batch *batch, struct span key, uint64_t queue_key) {
    if (queue_key_tier(queue_key) == TIER_FILES || buffer_length(batch->orphans) >= ORPHAN_LIMIT) {
        batch_erase_entry(batch, key, queue_key);
        return;
    }
    batch_erase_records(batch, key);
    defer(batch, (struct effect){NOTE_ORPHAN, .number = queue_key});
    spend_page(batch);
}

static void open_cursor(struct batch *batch, MDB_dbi table, MDB_cursor **cursor) {
    if (!batch->error)
        batch_check(batch, mdb_cursor_open(batch->txn, table, cursor));
}

void batch_begin(struct batch *batch) {
    struct database *database = batch->database;
    corruption_guard_enter();
    /* One reader that has lost the processor could make the file outgrow its ceiling for good. */
    if (database->file_size > batch->quota->ceiling / 2)
        database_await_readers(database);
    quota_allowances(batch->quota, batch->allowances);
    batch_check(batch, database->broken ? MDB_CORRUPTED
                                        : mdb_txn_begin(database->env, NULL, 0, &batch->txn));
    open_cursor(batch, database->meta, &batch->meta);
    open_cursor(batch, database->entries, &batch->entries);
    open_cursor(batch, database->queue, &batch->queue);
    open_cursor(batch, database->files, &batch->files);
}

static void write_state(struct batch *batch) {
    struct state_record state = *batch->identity;
    int64_t since_boot = clock_since_boot();
    state.clock.cache += since_boot - state.clock.since_boot;
    state.clock.since_boot = since_boot;
    state.clock.wall = clock_wall();
    state.totals = batch->ledger.totals;
    char record[STATE_RECORD_SIZE];
    state_record_encode(&state, record);
    put(batch, batch->meta, DATABASE_STATE_KEY, (struct span){record, sizeof record});
}

/* Deleting takes new pages too. So that purges work on a full disk, nothing is added unless some
 * would be left, past the last page or among the free ones. */
static void secure_disk_room(struct batch *batch) {
    struct database *database = batch->database;
    uint64_t spare = MIN(MAX(batch->quota->ceiling / 16, 32 * KIB), MIB);
    uint64_t needed = roundup(batch->spent + spare, database->page_size);
    int error = database_allocate(database, database_extent(database) + needed);
    if (batch->adds && database->file_size < database_live_bytes(database, batch->txn) + needed)
        batch_check(batch, error);
}

static void commit(struct batch *batch) {
    write_state(batch);
    if (!batch->error && !index_reserve(batch->index, batch->index_additions))
        batch_check(batch, ENOMEM);
    if (!batch->error)
        secure_disk_room(batch);
    if (batch->error)
        return;
    batch_check(batch, database_commit(batch->database, batch->txn));
    batch->txn = NULL;
}

static void take_effect(struct batch *batch) {
    struct span effects = buffer_span(&batch->effects);
    int64_t now = clock_steady();
    uint64_t adopted = 0;
    for (struct effect effect; effects.length; effects = span_skip(effects, sizeof effect)) {
        memcpy(&effect, effects.data, sizeof effect);
        switch (effect.kind) {
        case INDEX_ADD:
            index_add(batch->index, effect.number, now);
            break;
        case INDEX_REMOVE:
            index_remove(batch->index, effect.number);
            break;
        case NOTE_ORPHAN: /* one that is forgotten goes when eviction reaches it */
            buffer_add(batch->orphans,
                       (struct span){(const char *)&effect.number, sizeof effect.number});
            break;
        case ADOPT_SPOOL:
            adopted += spool_describe(effect.spool).reserved;
            spool_note_commit(effect.spool);
            break;
        case REMOVE_FILE:
            folder_remove_body(batch->database->folder, effect.number);
            break;
        }
    }
    quota_publish(batch->quota, batch->database->file_size,
                  s3fifo_bytes(&batch->ledger.totals.tiers[TIER_FILES]), adopted);
}

int batch_end(struct batch *batch) {
    if (batch->changed && !batch->error)
        commit(batch);
    if (batch->txn)
        mdb_txn_abort(batch->txn);
    corruption_guard_leave();
    if (!batch->error)
        take_effect(batch);
    buffer_free(&batch->effects);
    buffer_free(&batch->scratch);
    return batch->error;
}
