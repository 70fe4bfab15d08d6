/* Making room, by running S3-FIFO on the queues in the database. For the writer. */
#ifndef CACHE_STORE_EVICT_H
#define CACHE_STORE_EVICT_H

#include "cache/store/batch.h"

/* The queue in which a new entry starts. */
enum s3fifo_queue evict_admit(struct batch *batch, uint64_t name, uint64_t length);

/* Evicts until the cache is within its allowance, with so many more bytes in the database and in
 * segments, or is empty. False if the batch ran out first. */
bool evict_for(struct batch *batch, uint64_t head_bytes, uint64_t body_bytes);

/* Removes the queue records in `orphans` for as long as the batch has room. */
void evict_orphans(struct batch *batch);

#endif
