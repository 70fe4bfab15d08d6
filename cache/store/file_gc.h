/* Removes the body files that earlier runs began and no entry names. */
#ifndef CACHE_STORE_FILE_GC_H
#define CACHE_STORE_FILE_GC_H

#include "cache/store/database.h"
#include "core/workers.h"

/* It, and what it points to, must last until the pool has stopped. */
struct file_gc {
    struct database *database;
    uint64_t run;                /* the present one, whose files are left alone */
    const atomic_bool *stopping; /* it gives up once this is set */
    struct job job;              /* zero at first */
};

/* It goes on in the background. If the pool refuses it, the files stay until the next start. */
void file_gc_start(struct file_gc *gc, struct workers *pool);

#endif
