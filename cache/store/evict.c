#include "cache/store/evict.h"

static bool take_oldest(struct batch *batch, enum tier tier, struct queue_record *queued) {
    enum s3fifo_queue queue = s3fifo_choose(&batch->ledger.totals.tiers[tier]);
    int error = database_seek_queue_record(batch->queue, queue_key_make(tier, queue, 0), queued);
    /* The totals promised a queue record in this queue. */
    if (error == MDB_NOTFOUND || (!error && (queue_key_tier(queued->queue_key) != tier ||
                                             queue_key_queue(queued->queue_key) != queue)))
        error = MDB_CORRUPTED;
    return batch_check(batch, error);
}

static void requeue(struct batch *batch, const struct queue_record *queued,
                    struct head_record *head) {
    struct queue_record moved = *queued;
    head->queue_key = moved.queue_key =
        batch_new_queue_key(batch, queue_key_tier(queued->queue_key), S3FIFO_MAIN);
    batch_write_head(batch, &moved.key, head);
    batch_write_queue_record(batch, &moved, queued);
}

static void judge_oldest(struct batch *batch, enum tier tier) {
    struct queue_record queued;
    if (!take_oldest(batch, tier, &queued))
        return;
    struct span key = record_key_as(&queued.key, RECORD_HEAD);
    struct head_record head;
    bool readable = batch_read_head(batch, key, &head);
    if (!readable || head.queue_key != queued.queue_key) {
        /* Its head was damaged, and may have been dropped or replaced since. */
        if (!readable && batch_has_record(batch, key))
            batch_erase_records(batch, key);
        batch_erase_queue_record(batch, &queued);
        return;
    }
    uint64_t name = batch_name_of(key);
    unsigned hits = index_hits(batch->index, name);
    if (s3fifo_judge(&batch->policies[tier], &batch->ledger.totals.tiers[tier],
                     queue_key_queue(queued.queue_key), name, &hits) == S3FIFO_KEEP) {
        index_set_hits(batch->index, name, hits);
        requeue(batch, &queued, &head);
        return;
    }
    batch_erase_records(batch, key);
    batch_erase_queue_record(batch, &queued);
    batch->ledger.evicted++;
    if (batch->ledger.to_shed[tier])
        batch->ledger.to_shed[tier]--;
}

/* TIERS if none need give way. */
static enum tier tier_to_shrink(struct batch *batch, uint64_t incoming) {
    const struct s3fifo_load *tiers = batch->ledger.totals.tiers;
    bool map_is_over =
        database_live_bytes(batch->database, batch->txn) + incoming > batch->allowances[TIER_MAP];
    if (s3fifo_objects(&tiers[TIER_MAP]) && (map_is_over || batch->ledger.to_shed[TIER_MAP]))
        return TIER_MAP;
    batch->ledger.to_shed[TIER_MAP] = 0;
    /* The heads of body files are in the map too, but one small body is not worth all of them. */
    bool heads_are_over = map_is_over && !incoming;
    bool files_are_over = s3fifo_bytes(&tiers[TIER_FILES]) > batch->allowances[TIER_FILES];
    if (s3fifo_objects(&tiers[TIER_FILES]) &&
        (heads_are_over || files_are_over || batch->ledger.to_shed[TIER_FILES]))
        return TIER_FILES;
    batch->ledger.to_shed[TIER_FILES] = 0;
    return TIERS;
}

bool evict_for(struct batch *batch, uint64_t incoming) {
    while (!batch->error) {
        enum tier tier = tier_to_shrink(batch, incoming);
        if (tier == TIERS)
            return true;
        if (!batch_has_room(batch))
            break;
        judge_oldest(batch, tier);
    }
    return false;
}

void evict_orphans(struct batch *batch) {
    for (uint64_t queue_key; buffer_length(batch->orphans) && batch_has_room(batch);) {
        struct queue_record queued;
        memcpy(&queue_key, buffer_span(batch->orphans).data, sizeof queue_key);
        buffer_consume(batch->orphans, sizeof queue_key);
        if (batch_read_queue_record(batch, queue_key, &queued))
            batch_erase_queue_record(batch, &queued);
    }
    if (batch->error || !buffer_length(batch->orphans))
        buffer_free(batch->orphans);
}
