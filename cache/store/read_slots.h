/* Which commit each reading thread sees. LMDB's own table of readers is a mapped file, and a write
 * to that stalls on a frozen disk and kills the process on a full btrfs. So LMDB is opened with
 * MDB_NOLOCK, under which the caller must see that no reader uses an old transaction while the
 * writer is active. Here the writer also begins the readers' transactions, between its commits. */
#ifndef CACHE_STORE_READ_SLOTS_H
#define CACHE_STORE_READ_SLOTS_H

#include <lmdb.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct read_slot {
    alignas(64) _Atomic uint64_t commit; /* that its thread is reading; 0 for none */
    atomic_bool is_taken;
    MDB_txn *txns[2];   /* for even and odd commits */
    MDB_cursor *cursor; /* its thread's, and bound to `cursor_commit` */
    uint64_t cursor_commit;
};

struct read_slots {
    struct read_slot *slots;
    size_t count;
    _Atomic uint64_t latest; /* 0 while there is nothing to read */
    uint64_t published;
    atomic_bool is_deserted; /* the readers have stopped, some perhaps without leaving */
};

/* False if memory ran out. A zeroed one may be freed. */
bool read_slots_init(struct read_slots *slots, size_t count);
void read_slots_free(struct read_slots *slots);

/* For readers. Nothing here blocks. */

/* NULL if all are taken. */
struct read_slot *read_slot_acquire(struct read_slots *slots);
void read_slot_release(struct read_slot *slot);
/* The transaction of the latest commit, or NULL. It serves until the slot is left or entered again,
 * and the writer may have to wait for that. */
MDB_txn *read_slot_enter(struct read_slots *slots, struct read_slot *slot);
/* For one that has been entered: a cursor on the table that the slots were opened with, or NULL. */
MDB_cursor *read_slot_cursor(struct read_slot *slot);

static inline void read_slot_leave(struct read_slot *slot) {
    atomic_store_explicit(&slot->commit, 0, memory_order_release);
}

/* For the writer. */

/* Lets readers in. It returns one of LMDB's codes, and must be followed by read_slots_close. */
int read_slots_open(struct read_slots *slots, MDB_env *env, MDB_dbi table);
/* Waits for the readers to leave, and keeps them out. */
void read_slots_close(struct read_slots *slots);
/* Before a write transaction: waits until no reader sees an earlier commit than the latest. */
void read_slots_await(const struct read_slots *slots);
/* After its commit. */
void read_slots_publish(struct read_slots *slots);

#endif
