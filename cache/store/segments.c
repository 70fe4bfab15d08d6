#include "cache/store/segments.h"

#include <errno.h>
#include <xxhash.h>

/* A segment is sealed between batches once it has one part in so many of all that is stored, so
 * that a little eviction frees some of the disk however empty the cache is. */
#define SEALING_SHARE 128
#define SMALLEST_SEALED (16 * KIB)

uint64_t segments_body_limit(const struct quota *quota) {
    return MIN(MAX(quota->segment_limit, ENTRY_SMALL_BODY_LIMIT), BLOCK_SIZE);
}

uint64_t segments_checksum(struct batch *batch, uint64_t body_serial, const struct iovec *parts,
                           int count) {
    if (count == 1)
        return XXH3_64bits_withSeed(parts->iov_base, parts->iov_len, body_serial);
    XXH3_state_t *hash = XXH3_createState();
    if (!batch_check(batch, hash ? 0 : ENOMEM))
        return 0;
    XXH3_64bits_reset_withSeed(hash, body_serial);
    for (int i = 0; i < count; i++)
        XXH3_64bits_update(hash, parts[i].iov_base, parts[i].iov_len);
    uint64_t checksum = XXH3_64bits_digest(hash);
    XXH3_freeState(hash);
    return checksum;
}

static struct queue_totals *totals_of(struct batch *batch, enum s3fifo_queue queue) {
    return &batch->ledger.totals.queues[queue];
}

static void write_record(struct batch *batch, const struct segment_record *segment) {
    char record[SEGMENT_RECORD_SIZE];
    uint64_t number;
    batch_put(batch, batch->files, database_number_key(segment->serial, &number),
              segment_record_encode(segment, record));
}

/* Brings a sealed segment's record up to date, or removes the segment if it is empty. */
static void settle(struct batch *batch, enum s3fifo_queue queue,
                   const struct segment_record *segment) {
    if (segment->bodies) {
        write_record(batch, segment);
        return;
    }
    uint64_t number;
    batch_erase(batch, batch->files, database_number_key(segment->serial, &number));
    batch_defer(batch,
                (struct effect){REMOVE_SEGMENT, .number = segment->serial, .size = segment->size});
    totals_of(batch, queue)->disk_bytes -= roundup(segment->size, FOLDER_BLOCK);
    if (batch->ledger.fronts[queue].segment == segment->serial)
        batch->ledger.fronts[queue] = (struct eviction_front){0};
}

static void seal(struct batch *batch, enum s3fifo_queue queue) {
    struct segment_record *open = &totals_of(batch, queue)->open;
    if (open->serial)
        settle(batch, queue, open);
    *open = (struct segment_record){0};
}

/* Whether the open segment can take the body, and its lane is ready to. */
static bool resume(struct batch *batch, enum s3fifo_queue queue, uint64_t length) {
    const struct segment_record *open = &totals_of(batch, queue)->open;
    if (!open->serial || open->size + length > batch->on.quota->segment_limit)
        return false;
    if (batch->segments.lanes[queue].serial == open->serial)
        return true;
    if (open->size >=
        MAX(totals_disk_bytes(&batch->ledger.totals) / SEALING_SHARE, SMALLEST_SEALED))
        return false;
    int error = segment_io_begin(&batch->segments, queue, open->serial, open->size);
    return error != ENOENT && batch_check(batch, error);
}

void segments_append(struct batch *batch, enum s3fifo_queue queue, const struct iovec *parts,
                     int count, struct entry *entry) {
    struct queue_totals *totals = totals_of(batch, queue);
    struct segment_record *open = &totals->open;
    if (!batch->error && !resume(batch, queue, entry->length)) {
        seal(batch, queue);
        open->serial = run_next_serial(batch->on.run);
        write_record(batch, open);
        batch_check(batch, segment_io_begin(&batch->segments, queue, open->serial, 0));
    }
    if (batch->error)
        return;
    batch_check(batch, segment_io_append(&batch->segments, queue, parts, count));
    entry->body_place = BODY_IN_SEGMENT;
    entry->segment = open->serial;
    entry->segment_offset = (uint32_t)open->size;
    totals->disk_bytes -= roundup(open->size, FOLDER_BLOCK);
    open->size += entry->length;
    open->bodies++;
    totals->disk_bytes += roundup(open->size, FOLDER_BLOCK);
    batch->appended += entry->length;
}

bool segments_copy_forward(struct batch *batch, struct entry *entry) {
    struct iovec body = {buffer_reserve(&batch->scratch, entry->length), entry->length};
    if (!batch_check(batch, body.iov_base ? 0 : ENOMEM))
        return false;
    for (enum s3fifo_queue queue = 0; queue < S3FIFO_QUEUES; queue++)
        if (batch->segments.lanes[queue].serial == entry->segment)
            batch_check(batch, segment_io_flush(&batch->segments, queue));
    int error = segment_io_read(&batch->segments, entry->segment, entry->segment_offset, body);
    if (error != ENOENT && error != EIO)
        batch_check(batch, error);
    if (error || segments_checksum(batch, entry->body_serial, &body, 1) != entry->body_check)
        return false;
    if (totals_of(batch, S3FIFO_MAIN)->open.serial == entry->segment)
        seal(batch, S3FIFO_MAIN); /* or it would never go */
    segments_append(batch, S3FIFO_MAIN, &body, 1, entry);
    return !batch->error && batch_check(batch, segment_io_flush(&batch->segments, S3FIFO_MAIN));
}

void segments_release(struct batch *batch, const struct queue_record *queued, bool spares_open) {
    enum s3fifo_queue queue = queue_key_queue(queued->queue_key);
    struct segment_record *open = &totals_of(batch, queue)->open;
    if (open->serial == queued->file) {
        if (!--open->bodies && !spares_open)
            seal(batch, queue);
        return;
    }
    uint64_t number;
    struct span record;
    struct segment_record sealed;
    if (!batch_get(batch, batch->files, database_number_key(queued->file, &number), &record) ||
        !segment_record_decode(queued->file, record, &sealed) || !sealed.bodies) {
        batch_check(batch, MDB_CORRUPTED);
        return;
    }
    sealed.bodies--;
    settle(batch, queue, &sealed);
}

void segments_remove_empty(struct batch *batch) {
    for (enum s3fifo_queue queue = 0; queue < S3FIFO_QUEUES; queue++)
        if (!totals_of(batch, queue)->open.bodies)
            seal(batch, queue);
}
