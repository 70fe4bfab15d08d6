/* What a store is made of, for the files of this folder. */
#ifndef CACHE_STORE_PARTS_H
#define CACHE_STORE_PARTS_H

#include "cache/store/database.h"
#include "cache/store/index.h"
#include "cache/store/space.h"

/* A serial is the number of the run, and below it a count. */
#define SERIAL_RUN_SHIFT 40

struct store {
    /* Fixed once it is open. */
    struct folder folder;
    struct state_record identity; /* as at the start of this run */
    char suffix[9];
    unsigned reactors;
    struct writer *writer;
    struct workers *read_pool, *write_pool;

    struct database database;
    struct index index;
    struct space space;

    struct job sweep;
    atomic_bool stopping;
    _Atomic uint64_t last_serial;
    atomic_uint drops;                /* removals of damaged entries that are under way */
    _Atomic uint64_t lost_bodies[64]; /* serials of files lately found to be damaged */

    struct counter objects, bytes, stored, evicted; /* the writer's */
    _Atomic uint64_t damaged, cold_reads;
};

#endif
