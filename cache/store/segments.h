/* Where a batch puts bodies, and when their room comes free. Each queue appends to its own open
 * segment, so its bodies lie in the order in which eviction meets them. A segment goes when the
 * last of its bodies does. For the writer. */
#ifndef CACHE_STORE_SEGMENTS_H
#define CACHE_STORE_SEGMENTS_H

#include "cache/store/batch.h"

/* The longest body that belongs in a segment. */
uint64_t segments_body_limit(const struct quota *quota);
/* The body_check of a body in a segment. */
uint64_t segments_checksum(struct batch *batch, uint64_t body_serial, const struct iovec *parts,
                           int count);

/* Appends a body of entry->length, which is not zero, and notes its place in the entry. The bytes
 * must stay where they are until the batch ends. */
void segments_append(struct batch *batch, enum s3fifo_queue queue, const struct iovec *parts,
                     int count, struct entry *entry);
/* Copies the entry's body to the main queue's segment, and notes its new place. False, with nothing
 * done, if it is damaged. The old copy must still be released. */
bool segments_copy_forward(struct batch *batch, struct entry *entry);
/* Gives up the body that a queue record names. An open segment that this leaves empty is kept if
 * `spares_open`: a request that has just removed an entry may be about to send its body. */
void segments_release(struct batch *batch, const struct queue_record *queued, bool spares_open);
/* Removes the segments that were kept so. */
void segments_remove_empty(struct batch *batch);

#endif
