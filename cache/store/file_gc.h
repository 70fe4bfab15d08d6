/* Removes the body files and segments that a crash or a lost database left without a record. */
#ifndef CACHE_STORE_FILE_GC_H
#define CACHE_STORE_FILE_GC_H

#include "cache/store/database.h"
#include "core/workers.h"

/* It goes on in the background, and leaves alone what was begun from `first_serial` on. It gives up
 * once *stopping is set. If it cannot start, the files stay until the next time. */
void file_gc_start(struct database *database, uint64_t first_serial, const atomic_bool *stopping,
                   struct workers *pool);

#endif
