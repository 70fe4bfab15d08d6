#include "cache/store/evict.h"

static bool take_oldest(struct batch *batch, enum tier tier, struct ticket *ticket) {
    enum s3fifo_queue queue = s3fifo_choose(&batch->ledger.totals.tiers[tier]);
    int error = database_seek_ticket(batch->queue, place_make(tier, queue, 0), ticket);
    /* The totals promised a ticket in this queue. */
    if (error == MDB_NOTFOUND ||
        (!error && (place_tier(ticket->place) != tier || place_queue(ticket->place) != queue)))
        error = MDB_CORRUPTED;
    return batch_check(batch, error);
}

static void requeue(struct batch *batch, const struct ticket *ticket, struct head_record *head) {
    struct ticket moved = *ticket;
    head->place = moved.place = batch_new_place(batch, place_tier(ticket->place), S3FIFO_MAIN);
    batch_write_head(batch, &moved.key, head);
    batch_write_ticket(batch, &moved, ticket);
}

static void judge_oldest(struct batch *batch, enum tier tier) {
    struct ticket ticket;
    if (!take_oldest(batch, tier, &ticket))
        return;
    struct span key = record_key_as(&ticket.key, RECORD_HEAD);
    struct head_record head;
    bool readable = batch_read_head(batch, key, &head);
    if (!readable || head.place != ticket.place) {
        /* Its head was damaged, and may have been dropped or replaced since. */
        if (!readable && batch_has_record(batch, key))
            batch_erase_records(batch, key);
        batch_erase_ticket(batch, &ticket);
        return;
    }
    uint64_t name = batch_name_of(key);
    unsigned hits = index_hits(batch->index, name);
    if (s3fifo_judge(&batch->policies[tier], &batch->ledger.totals.tiers[tier],
                     place_queue(ticket.place), name, &hits) == S3FIFO_KEEP) {
        index_set_hits(batch->index, name, hits);
        requeue(batch, &ticket, &head);
        return;
    }
    batch_erase_records(batch, key);
    batch_erase_ticket(batch, &ticket);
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

void evict_retired(struct batch *batch) {
    for (uint64_t place; buffer_length(batch->retired) && batch_has_room(batch);) {
        struct ticket ticket;
        memcpy(&place, buffer_span(batch->retired).data, sizeof place);
        buffer_consume(batch->retired, sizeof place);
        if (batch_read_ticket(batch, place, &ticket))
            batch_erase_ticket(batch, &ticket);
    }
    if (batch->error || !buffer_length(batch->retired))
        buffer_free(batch->retired);
}
