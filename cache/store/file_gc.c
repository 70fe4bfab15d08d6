#include "cache/store/file_gc.h"

#include <stdlib.h>

struct file_gc {
    struct job job;
    struct database *database;
    uint64_t first_serial;
    const atomic_bool *stopping;
};

static int find_file(void *context, MDB_cursor *files) {
    uint64_t number;
    struct span key = database_number_key(*(const uint64_t *)context, &number), record;
    return database_move(files, MDB_SET, &key, &record);
}

static bool remove_if_unnamed(void *context, enum file_kind kind, uint64_t serial) {
    struct file_gc *gc = context;
    if (serial < gc->first_serial &&
        database_read(gc->database, &gc->database->files, find_file, &serial) == MDB_NOTFOUND)
        folder_remove_file(gc->database->folder, kind, serial);
    return !*gc->stopping;
}

static void collect(struct job *job) {
    struct file_gc *gc = OWNER_OF(job, struct file_gc, job);
    folder_each_file(gc->database->folder, remove_if_unnamed, gc);
    free(gc);
}

void file_gc_start(struct database *database, uint64_t first_serial, const atomic_bool *stopping,
                   struct workers *pool) {
    struct file_gc *gc = malloc(sizeof *gc);
    if (!gc)
        return;
    *gc = (struct file_gc){{.work = collect}, database, first_serial, stopping};
    if (!workers_submit(pool, &gc->job))
        free(gc);
}
