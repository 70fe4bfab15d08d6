/* A body file while it is written. One thread at a time writes it; any may hold it. */
#ifndef CACHE_STORE_SPOOL_H
#define CACHE_STORE_SPOOL_H

#include <sys/uio.h>

#include "cache/store/terms.h"

/* Touches no disk. The caller holds the one reference. NULL if memory ran out. */
struct spool *spool_new(struct store *store, uint64_t body_serial);
struct spool *spool_hold(struct spool *spool);
/* With the last reference the file is closed, and unless an entry names it, removed. It does not
 * block. Accepts NULL. */
void spool_release(struct spool *spool);

/* These two block, so they are for jobs. After a failure the spool can never be stored, but what
 * was appended before stays readable. Appending reserves space, and may wait for eviction to make
 * it. */
bool spool_append(struct spool *spool, const struct iovec *parts, int count);
/* Adds the checksums and syncs the file and its name. */
bool spool_finish(struct spool *spool);

#endif
