#include "cache/store/file_gc.h"

static int find_file(void *context, MDB_cursor *files) {
    uint64_t number;
    struct span key = database_number_key(*(const uint64_t *)context, &number), record;
    return database_move(files, MDB_SET, &key, &record);
}

static bool remove_if_unnamed(void *context, uint64_t serial) {
    struct file_gc *gc = context;
    /* A file of this run that has no entry yet belongs to a spool. */
    if (serial >> SERIAL_RUN_SHIFT != gc->run &&
        database_read(gc->database, gc->database->files, find_file, &serial) == MDB_NOTFOUND)
        folder_remove_body(gc->database->folder, serial);
    return !*gc->stopping;
}

static void collect(struct job *job) {
    struct file_gc *gc = OWNER_OF(job, struct file_gc, job);
    folder_each_body(gc->database->folder, remove_if_unnamed, gc);
}

void file_gc_start(struct file_gc *gc, struct workers *pool) {
    gc->job.work = collect;
    workers_submit(pool, &gc->job);
}
