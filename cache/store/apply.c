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
    uint64_t former_place;
};

static bool next_item(struct batch *batch, struct scan *scan, struct scan_item *item) {
    return !batch->error && batch_check(batch, scan_next(scan, batch->entries, item));
}

static struct siblings survey(struct batch *batch, struct scan scan, const struct entry *entry) {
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
            siblings.former_place = item.head.place;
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
            batch_erase_entry(batch, item.key, item.head.place);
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
    const struct space *space = batch->space;
    uint64_t map = MIN(batch->database->file_size, space->ceiling);
    return tier == TIER_MAP ? space->ceiling / 4 * 3 : space->size - map;
}

/* A new body takes over the place of the one that it replaces, if it can. */
static uint64_t choose_place(struct batch *batch, enum tier tier, struct ticket *ticket,
                             const struct ticket *former) {
    if (former && place_tier(former->place) == tier)
        return former->place;
    uint64_t name = batch_name_of(record_key_as(&ticket->key, RECORD_HEAD));
    enum s3fifo_queue queue =
        former ? place_queue(former->place)
               : s3fifo_admit(&batch->policies[tier], &batch->ledger.totals.tiers[tier],
                              capacity_of(batch, tier), name, ticket->charge);
    return batch_new_place(batch, tier, queue);
}

static void write_entry(struct batch *batch, const struct store_change *change, struct span text,
                        const struct ticket *former) {
    struct head_record head = {.entry = *change->entry};
    struct ticket ticket = {.length = head.entry.length, .body_serial = head.entry.body_serial};
    enum tier tier = entry_body_is_file(&head.entry) ? TIER_FILES : TIER_MAP;
    record_key_make(&ticket.key, text, &head.entry.variant);
    if (former)
        batch_erase_body(batch, former);
    if (tier == TIER_FILES) {
        struct spool_file file = spool_describe(change->spool);
        head.entry.seal = file.seal;
        ticket.charge = file.reserved;
        batch_adopt(batch, change->spool);
    } else {
        head.entry.seal = body_record_seal(head.entry.body_serial, change->body);
        ticket.charge = map_charge(batch, change);
        if (change->body.length)
            batch_write_body(batch, &ticket.key, change->body);
    }
    head.place = ticket.place = choose_place(batch, tier, &ticket, former);
    batch_write_head(batch, &ticket.key, &head);
    batch_write_ticket(batch, &ticket, former);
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
    struct siblings siblings = survey(batch, scan, entry);
    if (siblings.supersede)
        return true;
    displace(batch, scan, entry, &siblings);
    struct ticket former;
    bool replaces = siblings.has_former && batch_read_ticket(batch, siblings.former_place, &former);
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
    struct head_record head = {*entry, stored.place};
    head.entry.length = stored.entry.length;
    head.entry.seal = stored.entry.seal;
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
                batch_erase_entry(batch, item.key, item.head.place);
            else if (erases)
                batch_retire_entry(batch, item.key, item.head.place);
        }
        batch->spent += LOOKING_COST;
    }
    return false;
}
