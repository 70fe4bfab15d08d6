#include "cache/store/sweep.h"

static int find_file(void *context, MDB_cursor *files) {
    uint64_t number;
    struct span key = database_number_key(*(const uint64_t *)context, &number), record;
    return database_move(files, MDB_SET, &key, &record);
}

static bool sweep_file(void *context, uint64_t serial) {
    struct store *store = context;
    /* A file of this run that has no entry yet belongs to a spool. */
    if (serial >> SERIAL_RUN_SHIFT != store->identity.run &&
        database_read(&store->database, store->database.files, find_file, &serial) == MDB_NOTFOUND)
        folder_remove_body(&store->folder, serial);
    return !store->stopping;
}

static void sweep(struct job *job) {
    struct store *store = OWNER_OF(job, struct store, sweep);
    folder_each_body(&store->folder, sweep_file, store);
}

void sweep_start(struct store *store) {
    store->sweep.work = sweep;
    workers_submit(store->write_pool, &store->sweep);
}
