/* The LMDB environment and its file. Functions that return an int give 0, an errno or one of
 * LMDB's codes. */
#ifndef CACHE_STORE_DATABASE_H
#define CACHE_STORE_DATABASE_H

#include <endian.h>
#include <errno.h>
#include <lmdb.h>
#include <stdatomic.h>

#include "cache/store/folder.h"
#include "cache/store/read_slots.h"
#include "cache/store/record.h"

/* The map must fit in the address space, however large cache-size is. */
#define DATABASE_SIZE_LIMIT (1024 * GIB)
#define DATABASE_NO_ADDRESS_SPACE EADDRNOTAVAIL /* an error: the map does not fit */
#define DATABASE_STATE_KEY SPAN("state")

/* It outlasts each opening. All but the atomics, and `page_size` for readers, is the writer's. */
struct database {
    const struct folder *folder;
    uint64_t cache_size;
    struct read_slots readers;

    MDB_env *env; /* NULL while it is closed */
    MDB_dbi meta, entries, queue, files;
    uint64_t page_size, file_size;
    bool was_set_aside; /* by the last opening */
    bool must_reopen;   /* a commit failed half way, and LMDB allows no more */
    /* Its structure is damaged. Nothing is read or written any more, and the next opening sets it
     * aside; `has_damage_marker` says that the marker for that is on the disk. */
    atomic_bool broken, has_damage_marker;
};

/* Opens the database, after setting aside one that is damaged or broken, and reads its state, which
 * for a new one is all zero. Readers stay out until database_attach. */
int database_open(struct database *database, struct state_record *state);
int database_attach(struct database *database);
/* Waits for the readers to leave. Harmless on one that is closed. */
void database_close(struct database *database);

/* Any thread. */
static inline bool database_is_attached(const struct database *database) {
    return database->readers.latest && !database->broken;
}

/* Whether its file has been deleted. */
bool database_has_vanished(const struct database *database);
/* Replaces the file by a copy without free pages. Unless the copying fails, it ends up closed. */
int database_compact(struct database *database);
/* Renames a database's file as damaged, with a warning. */
int database_set_aside(const struct folder *folder, const char *name, const char *reason);

bool database_error_is_full_disk(int error);
bool database_error_is_damage(int error);
/* Any thread. If the error means damage, the database is broken from now on. It may block. */
void database_note_error(struct database *database, int error);

/* Bytes up to the last page that has ever been used. */
uint64_t database_extent(MDB_env *env);
/* Bytes of the pages that hold records. */
uint64_t database_live_bytes(const struct database *database, MDB_txn *txn);
/* Makes the file at least `size` long, with disk blocks behind it. */
int database_allocate(struct database *database, uint64_t size);

/* Begins the one write transaction, once no reader is in its way. */
int database_begin(struct database *database, MDB_txn **txn);
/* Commits, or fails and aborts. */
int database_commit(struct database *database, MDB_txn *txn);

/* Runs `read` with a cursor on one of the database's own tables, and notes its error. Any thread;
 * it blocks. ENODEV while it is detached. */
int database_read(struct database *database, const MDB_dbi *table,
                  int (*read)(void *context, MDB_cursor *cursor), void *context);

static inline MDB_val database_value(struct span bytes) {
    return (MDB_val){bytes.length, (void *)bytes.data};
}

static inline struct span database_span(MDB_val value) {
    return (struct span){value.mv_data, value.mv_size};
}

/* mdb_cursor_get, in spans. */
static inline int database_move(MDB_cursor *cursor, MDB_cursor_op move, struct span *key,
                                struct span *record) {
    MDB_val key_value = database_value(*key), record_value = {0};
    int error = mdb_cursor_get(cursor, &key_value, &record_value, move);
    *key = database_span(key_value);
    *record = database_span(record_value);
    return error;
}

/* A number as a key that sorts in order. It points into *storage. */
static inline struct span database_number_key(uint64_t number, uint64_t *storage) {
    *storage = htobe64(number);
    return (struct span){(const char *)storage, sizeof *storage};
}

/* 0 or MDB_CORRUPTED. It must be asked before a record that LMDB has just given is deleted. */
int database_check_deletable(const struct database *database, struct span record);

/* The first queue record at `queue_key` or after it; MDB_NOTFOUND if there is none. */
int database_seek_queue_record(MDB_cursor *queue, uint64_t queue_key, struct queue_record *queued);

#endif
