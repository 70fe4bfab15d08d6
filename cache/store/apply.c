#include "cache/store/apply.h"

#include "cache/store/evict.h"

/* Looking at an entry writes nothing, but a batch must not go on looking for long. */
#define LOOKING_COST 256

/* What is stored for the URL of an entry that is about to be put. */
struct siblings {
    bool supersede;  /* one of them is newer, and excludes it */
    bool must_go;    /* some are damaged, or have another Vary list */
    size_t count;    /* of the other variants that may stay */
    uint64_t oldest; /* the lowest serial among those */
    bool has_former; /* this variant is stored */
    uint64_t former_queue_key;
};

static bool next_item(struct batch *batch, struct scan *scan, struct scan_item *item) {
    return !batch->error && batch_check(batch, scan_next(scan, batch->entries, item));
}

static struct siblings view(struct batch *batch, struct scan scan, const struct entry *entry) {
    struct siblings siblings = {.oldest = UINT64_MAX};
    for (struct scan_item item; next_item(batch, &scan, &item);) {
        const struct entry *stored = &item.head.entry;
        if (item.finding != SCAN_MATCH) {
            siblings.must_go = true;
        } else if (!span_equal(stored->vary, entry->vary)) {
            siblings.must_go = true;
            siblings.supersede |= stored->serial > entry->serial;
        } else if (variant_equal(&stored->variant, &entry->variant)) {
            siblings.supersede |= stored->serial > entry->serial;
            siblings.has_former = true;
            siblings.former_queue_key = item.head.queue_key;
        } else {
            siblings.count++;
            siblings.oldest = MIN(siblings.oldest, stored->serial);
        }
    }
    return siblings;
}

static void displace(struct batch *batch, struct scan scan, const struct entry *entry,
                     const struct siblings *siblings) {
    bool crowded = siblings->count >= STORE_VARIANT_LIMIT;
    for (struct scan_item item; (siblings->must_go || crowded) && next_item(batch, &scan, &item);) {
        const struct entry *stored = &item.head.entry;
        if (item.finding != SCAN_MATCH)
            batch_erase_records(batch, item.key);
        else if (!span_equal(stored->vary, entry->vary) ||
                 (crowded && stored->serial == siblings->oldest))
            batch_erase_entry(batch, item.key, item.head.queue_key);
    }
}

static bool is_storable(const struct store_change *change) {
    const struct entry *entry = change->entry;
    if (head_record_size(entry) > RECORD_LIMIT)
        return false;
    if (!entry_body_is_file(entry))
        return change->body.length == entry->length;
    return change->spool && spool_is_body_of(change->spool, entry);
}

/* A body of more than half a page gets whole pages to itself. */
static uint64_t map_charge(const struct batch *batch, const struct store_change *change) {
    uint64_t page = batch->database->page_size, body = change->body.length;
    return head_record_size(change->entry) + 3 * MIN(change->entry->url.length, STORE_KEY_LIMIT) +
           (body > page / 2 ? roundup(body + 16, page) : body);
}

/* Not the allowance, which spools squeeze: in a burst, every object would seem a large one. */
static uint64_t capacity_of(const struct batch *batch, enum tier tier) {
    const struct quota *quota = batch->quota;
    uint64_t map = MIN(batch->database->file_size, quota->ceiling);
    return tier == TIER_MAP ? quota->ceiling / 4 * 3 : quota->size - map;
}

/* A new body takes over the queue key of the one that it replaces, if it can. */
static uint64_t choose_queue_key(struct batch *batch, enum tier tier, struct queue_record *queued,
                                 const struct queue_record *former) {
    if (former && queue_key_tier(former->queue_key) == tier)
        return former->queue_key;
    uint64_t name = batch_name_of(record_key_as(&queued->key, RECORD_HEAD));
    enum s3fifo_queue queue =
        former ? queue_key_queue(former->queue_key)
               : s3fifo_admit(&batch->policies[tier], &batch->ledger.totals.tiers[tier],
                              capacity_of(batch, tier), name, queued->charge);
    return batch_new_queue_key(batch, tier, queue);
}

static void write_entry(struct batch *batch, const struct store_change *change, struct span text,
                        const struct queue_record *former) {
    struct head_record head = {.entry = *change->entry};
    struct queue_record queued = {.length = head.entry.length,
                                  .body_serial = head.entry.body_serial};
    enum tier tier = entry_body_is_file(&head.entry) ? TIER_FILES : TIER_MAP;
    record_key_make(&queued.key, text, &head.entry.variant);
    if (former)
        batch_erase_body(batch, former);
    if (tier == TIER_FILES) {
        struct spool_file file = spool_describe(change->spool);
        head.entry.body_check = file.body_seed;
        queued.charge = file.reserved;
        batch_add_file(batch, change->spool);
    } else {
        head.entry.body_check = body_record_checksum(head.entry.body_serial, change->body);
        queued.charge = map_charge(batch, change);
        if (change->body.length)
            batch_write_body(batch, &queued.key, change->body);
    }
    head.queue_key = queued.queue_key = choose_queue_key(batch, tier, &queued, former);
    batch_write_head(batch, &queued.key, &head);
    batch_write_queue_record(batch, &queued, former);
    batch->ledger.stored++;
    batch->adds = true;
}

bool apply_put(struct batch *batch, struct store_change *change) {
    const struct entry *entry = change->entry;
    struct scan scan;
    if (!is_storable(change) || !scan_start(&scan, &(struct selector){SELECT_URL, entry->url})) {
        change->failed = true;
        return true;
    }
    if (!evict_for(batch, map_charge(batch, change)))
        return false;
    struct siblings siblings = view(batch, scan, entry);
    if (siblings.supersede)
        return true;
    displace(batch, scan, entry, &siblings);
    struct queue_record former;
    bool replaces =
        siblings.has_former && batch_read_queue_record(batch, siblings.former_queue_key, &former);
    struct span text = {scan.range.bytes, scan.range.length - 1};
    write_entry(batch, change, text, replaces ? &former : NULL);
    batch->ledger.totals.objects += !siblings.has_former;
    return true;
}

void apply_update(struct batch *batch, struct store_change *change) {
    const struct entry *entry = change->entry;
    struct store_key url;
    if (head_record_size(entry) > RECORD_LIMIT || !store_key_make(&url, entry->url)) {
        change->failed = true;
        return;
    }
    struct record_key key;
    struct head_record stored;
    if (!batch_read_head(batch, record_key_make(&key, url.text, &entry->variant), &stored) ||
        stored.entry.body_serial != entry->body_serial || stored.entry.serial > entry->serial ||
        !span_equal(stored.entry.vary, entry->vary))
        return;
    struct head_record head = {*entry, stored.queue_key};
    head.entry.length = stored.entry.length;
    head.entry.body_check = stored.entry.body_check;
    batch_write_head(batch, &key, &head);
    batch->adds = true;
}

static bool is_removed_by(const struct store_change *change, const struct entry *entry) {
    bool by_variant = change->selector.kind == SELECT_URL && change->variant;
    return entry->serial < change->before &&
           (!by_variant || variant_equal(change->variant, &entry->variant));
}

bool apply_removal(struct batch *batch, const struct store_change *change,
                   struct removal_progress *removal) {
    bool erases = change->action == STORE_REMOVE;
    while (change->selector.kind == SELECT_URL || batch_has_room(batch)) {
        struct scan_item item;
        if (!next_item(batch, &removal->scan, &item))
            return true;
        if (item.finding == SCAN_DAMAGED && erases) {
            removal->damaged++;
            batch_erase_records(batch, item.key);
        } else if (item.finding == SCAN_MATCH && is_removed_by(change, &item.head.entry)) {
            removal->objects++;
            removal->bytes += item.head.entry.length;
            if (erases && change->selector.kind == SELECT_URL)
                batch_erase_entry(batch, item.key, item.head.queue_key);
            else if (erases)
                batch_erase_entry_lazily(batch, item.key, item.head.queue_key);
        }
        batch->spent += LOOKING_COST;
    }
    return false;
}
