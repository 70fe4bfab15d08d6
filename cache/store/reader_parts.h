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

    MDB_txn *txn; /* reset between lookups, so that it pins nothing */
    MDB_cursor *entries;
    bool reading;

    struct body_files files;
};

#endif
