#include "cache/store/batch.h"

#include <errno.h>

#include "cache/store/fault.h"
#include "core/clock.h"
#include "core/hash.h"

#define RETIRED_LIMIT (8 * MIB)

/* Something to do after the commit. */
struct effect {
    enum { INDEX_ADD, INDEX_REMOVE, RETIRE_TICKET, ADOPT_SPOOL, REMOVE_FILE } kind;
    union {
        uint64_t number; /* a name in the index, a place, or a body's serial */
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

bool batch_read_ticket(struct batch *batch, uint64_t place, struct ticket *ticket) {
    return !batch->error && batch_check(batch, database_seek_ticket(batch->queue, place, ticket)) &&
           ticket->place == place;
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

void batch_adopt(struct batch *batch, struct spool *spool) {
    struct spool_file file = spool_describe(spool);
    uint64_t number;
    put(batch, batch->files, database_number_key(file.serial, &number), SPAN(""));
    defer(batch, (struct effect){ADOPT_SPOOL, .spool = spool});
    batch->allowances[TIER_FILES] += file.reserved;
}

uint64_t batch_new_place(struct batch *batch, enum tier tier, enum s3fifo_queue queue) {
    return place_make(tier, queue, batch->ledger.totals.next_position++);
}

/* `sign` is 1 or -1. */
static void count(struct batch *batch, const struct ticket *ticket, uint64_t sign) {
    struct s3fifo_load *load = &batch->ledger.totals.tiers[place_tier(ticket->place)];
    load->objects[place_queue(ticket->place)] += sign;
    load->bytes[place_queue(ticket->place)] += sign * ticket->charge;
    if (place_tier(ticket->place) == TIER_FILES)
        batch->ledger.totals.body_bytes += sign * ticket->length;
}

/* The index is left alone for a ticket that loading has yet to reach. */
static bool is_indexed(const struct batch *batch, const struct ticket *ticket) {
    return ticket && ticket->place < batch->ledger.unindexed;
}

static void reindex(struct batch *batch, const struct ticket *ticket, bool was, bool is) {
    if (was == is)
        return;
    uint64_t name = batch_name_of((struct span){ticket->key.bytes, ticket->key.length});
    defer(batch, (struct effect){is ? INDEX_ADD : INDEX_REMOVE, .number = name});
    batch->index_additions += is;
}

static void unfile(struct batch *batch, const struct ticket *ticket) {
    uint64_t number;
    if (!erase(batch, batch->queue, database_number_key(ticket->place, &number), NULL))
        batch_check(batch, MDB_CORRUPTED);
    count(batch, ticket, (uint64_t)-1);
}

void batch_write_ticket(struct batch *batch, const struct ticket *ticket,
                        const struct ticket *former) {
    char record[TICKET_SIZE_LIMIT];
    uint64_t number;
    if (former)
        unfile(batch, former);
    put(batch, batch->queue, database_number_key(ticket->place, &number),
        ticket_encode(ticket, record));
    count(batch, ticket, 1);
    reindex(batch, ticket, is_indexed(batch, former), is_indexed(batch, ticket));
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

void batch_erase_body(struct batch *batch, const struct ticket *ticket) {
    struct record_key key = ticket->key;
    if (place_tier(ticket->place) == TIER_FILES)
        erase_file(batch, ticket->body_serial);
    else
        erase_small_body(batch, &key);
}

void batch_erase_ticket(struct batch *batch, const struct ticket *ticket) {
    unfile(batch, ticket);
    reindex(batch, ticket, is_indexed(batch, ticket), false);
    if (place_tier(ticket->place) == TIER_FILES)
        erase_file(batch, ticket->body_serial);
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

void batch_erase_entry(struct batch *batch, struct span key, uint64_t place) {
    struct ticket ticket;
    batch_erase_records(batch, key);
    if (batch_read_ticket(batch, place, &ticket))
        batch_erase_ticket(batch, &ticket);
}

void batch_retire_entry(struct batch *batch, struct span key, uint64_t place) {
    if (place_tier(place) == TIER_FILES || buffer_length(batch->retired) >= RETIRED_LIMIT) {
        batch_erase_entry(batch, key, place);
        return;
    }
    batch_erase_records(batch, key);
    defer(batch, (struct effect){RETIRE_TICKET, .number = place});
    spend_page(batch);
}

static void open_cursor(struct batch *batch, MDB_dbi table, MDB_cursor **cursor) {
    if (!batch->error)
        batch_check(batch, mdb_cursor_open(batch->txn, table, cursor));
}

void batch_begin(struct batch *batch) {
    struct database *database = batch->database;
    fault_zone_enter();
    /* One reader that has lost the processor could make the file outgrow its ceiling for good. */
    if (database->file_size > batch->space->ceiling / 2)
        database_await_readers(database);
    space_allowances(batch->space, batch->allowances);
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
    uint64_t spare = MIN(MAX(batch->space->ceiling / 16, 32 * KIB), MIB);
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
        case RETIRE_TICKET: /* one that is forgotten goes when eviction reaches it */
            buffer_add(batch->retired,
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
    space_publish(batch->space, batch->database->file_size,
                  s3fifo_bytes(&batch->ledger.totals.tiers[TIER_FILES]), adopted);
}

int batch_end(struct batch *batch) {
    if (batch->changed && !batch->error)
        commit(batch);
    if (batch->txn)
        mdb_txn_abort(batch->txn);
    fault_zone_leave();
    if (!batch->error)
        take_effect(batch);
    buffer_free(&batch->effects);
    buffer_free(&batch->scratch);
    return batch->error;
}
