/* What a reader is made of, for the files of this folder. */
#ifndef CACHE_STORE_READER_PARTS_H
#define CACHE_STORE_READER_PARTS_H

#include "cache/store/body_file.h"
#include "cache/store/warmth.h"

struct store_reader {
    struct store *store;
    struct reactor *reactor;
    struct index_seat *seat;
    struct warmth warmth;

    MDB_txn *txn; /* lookups share it until the next commit, or the end of the reactor's pass */
    MDB_cursor *entries;
    bool has_snapshot;
    uint64_t commits_seen;
    struct task end_snapshot;
    struct store_borrower *borrower; /* of what the last lookup found, or NULL */

    struct body_files files;
};

#endif
