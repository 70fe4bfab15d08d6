/* Closing descriptors away from the threads that must not wait. Closing the last one of a deleted
 * file frees its blocks, which takes time, and on a frozen disk takes until the thaw. */
#ifndef CACHE_STORE_CLOSER_H
#define CACHE_STORE_CLOSER_H

#include "core/workers.h"

struct closer {
    struct workers *read_pool;  /* for files that still have a name */
    struct workers *write_pool; /* for the others, which must not hold up reading */
};

/* Any thread. The closer must last until both pools have stopped. */
void closer_close(const struct closer *closer, int fd);

#endif
