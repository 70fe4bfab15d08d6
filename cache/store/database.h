/* The LMDB environment and its file. Functions that return an int give 0, an errno or one of
 * LMDB's codes. */
#ifndef CACHE_STORE_DATABASE_H
#define CACHE_STORE_DATABASE_H

#include <endian.h>
#include <lmdb.h>
#include <stdatomic.h>

#include "cache/store/folder.h"
#include "cache/store/record.h"

/* The map must fit in the address space, however large cache-size is. */
#define DATABASE_SIZE_LIMIT (1024 * GIB)
#define DATABASE_STATE_KEY SPAN("state")

struct database {
    const struct folder *folder;
    MDB_env *env;
    MDB_dbi meta, entries, queue, files;
    uint64_t page_size;
    uint64_t file_size;       /* the writer's */
    _Atomic uint64_t commits; /* in this run; it rises before anybody is told of a commit */
    /* Its structure is damaged. Nothing is read or written any more, and the next start sets it
     * aside; `has_damage_marker` says that the marker for that is on the disk. */
    atomic_bool broken, has_damage_marker;
};

struct database_options {
    uint64_t cache_size;
    unsigned readers;
};

/* Opens the database, after setting aside one that is damaged, and reads its state, which for a new
 * one is all zero. If it fails it logs why, and database_close must still be called. */
bool database_open(struct database *database, const struct folder *folder,
                   const struct database_options *options, struct state_record *state);
void database_close(struct database *database);

/* Replaces the file by a copy without free pages, and closes the database. It must be unused. */
int database_compact(struct database *database);

/* Any thread. If the error means damage, the database is broken from now on. It may block. */
void database_note_error(struct database *database, int error);

/* Bytes up to the last page that has ever been used. */
uint64_t database_extent(const struct database *database);
/* Bytes of the pages that hold records. */
uint64_t database_live_bytes(const struct database *database, MDB_txn *txn);
/* Makes the file at least `size` long, with disk blocks behind it. For the writer. */
int database_allocate(struct database *database, uint64_t size);
/* Commits, or fails and aborts. For the writer. */
int database_commit(struct database *database, MDB_txn *txn);

/* Waits, for a moment at most, until no reader sees an earlier commit than the last. Such a reader
 * keeps every page that has been freed since from being used again. */
void database_await_readers(const struct database *database);

/* Runs `read` with a cursor in a new read transaction, and notes its error. It blocks. */
int database_read(struct database *database, MDB_dbi table,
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

/* 0 or MDB_CORRUPTED. Due before a record that LMDB has just given is deleted. */
int database_check_deletable(const struct database *database, struct span record);

/* The first queue record at `queue_key` or after it; MDB_NOTFOUND if there is none. */
int database_seek_queue_record(MDB_cursor *queue, uint64_t queue_key, struct queue_record *queued);

#endif
