/* Making room, by running S3-FIFO on the queues in the database. For the writer. */
#ifndef CACHE_STORE_EVICT_H
#define CACHE_STORE_EVICT_H

#include "cache/store/batch.h"

/* Evicts until both tiers are within their allowances, with `incoming` more bytes in the map, or
 * are empty. False if the batch ran out first. */
bool evict_for(struct batch *batch, uint64_t incoming);

/* Removes the queue records in `orphans` for as long as the batch has room. */
void evict_orphans(struct batch *batch);

#endif
