#include "cache/store/read_slots.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool read_slots_init(struct read_slots *slots, size_t count) {
    slots->slots = aligned_alloc(alignof(struct read_slot), count * sizeof *slots->slots);
    if (!slots->slots)
        return false;
    memset(slots->slots, 0, count * sizeof *slots->slots);
    slots->count = count;
    return true;
}

void read_slots_free(struct read_slots *slots) {
    free(slots->slots);
}

struct read_slot *read_slot_acquire(struct read_slots *slots) {
    for (struct read_slot *slot = slots->slots; slot < slots->slots + slots->count; slot++)
        if (!slot->is_taken && !atomic_exchange(&slot->is_taken, true))
            return slot;
    return NULL;
}

void read_slot_release(struct read_slot *slot) {
    read_slot_leave(slot);
    slot->is_taken = false;
}

MDB_txn *read_slot_enter(struct read_slots *slots, struct read_slot *slot) {
    uint64_t commit = atomic_load_explicit(&slot->commit, memory_order_relaxed);
    for (uint64_t latest; (latest = slots->latest) != commit;)
        slot->commit = commit = latest;
    return commit ? slot->txns[commit % 2] : NULL;
}

MDB_cursor *read_slot_cursor(struct read_slot *slot) {
    uint64_t commit = atomic_load_explicit(&slot->commit, memory_order_relaxed);
    if (slot->cursor_commit != commit &&
        mdb_cursor_renew(slot->txns[commit % 2], slot->cursor) != 0)
        return NULL;
    slot->cursor_commit = commit;
    return slot->cursor;
}

int read_slots_open(struct read_slots *slots, MDB_env *env, MDB_dbi table) {
    int error = 0;
    for (size_t i = 0; !error && i < slots->count; i++) {
        struct read_slot *slot = &slots->slots[i];
        for (size_t parity = 0; !error && parity < 2; parity++)
            error = mdb_txn_begin(env, NULL, MDB_RDONLY, &slot->txns[parity]);
        if (!error)
            error = mdb_cursor_open(slot->txns[0], table, &slot->cursor);
    }
    if (!error)
        slots->latest = ++slots->published;
    return error;
}

void read_slots_await(const struct read_slots *slots) {
    for (size_t i = 0; i < slots->count; i++)
        for (uint64_t commit;
             (commit = slots->slots[i].commit) && commit != slots->latest && !slots->is_deserted;)
            usleep(100);
}

void read_slots_close(struct read_slots *slots) {
    slots->latest = 0;
    read_slots_await(slots);
    for (size_t i = 0; i < slots->count; i++) {
        struct read_slot *slot = &slots->slots[i];
        mdb_cursor_close(slot->cursor);
        mdb_txn_abort(slot->txns[0]);
        mdb_txn_abort(slot->txns[1]);
        slot->cursor = NULL;
        slot->txns[0] = slot->txns[1] = NULL;
    }
}

void read_slots_publish(struct read_slots *slots) {
    if (!slots->latest)
        return;
    uint64_t commit = ++slots->published;
    for (size_t i = 0; i < slots->count; i++) {
        /* Renewing fails only in an environment whose last commit failed. */
        mdb_txn_reset(slots->slots[i].txns[commit % 2]);
        mdb_txn_renew(slots->slots[i].txns[commit % 2]);
    }
    slots->latest = commit;
}
