#include "cache/store/index.h"

#include <sched.h>
#include <stdlib.h>

#include "cache/store/s3fifo.h"

/* From the top, a slot has 36 bits of the URL's hash, 8 of the variant, 2 of hits and 18 of the
 * second of its last use. Those come round in three days, which at worst costs one page fault. */
#define URL_BITS (~UINT64_C(0) << 28)
#define NAME_BITS (~UINT64_C(0) << 20)
#define HITS_SHIFT 18
#define HITS_BITS ((uint64_t)S3FIFO_HIT_LIMIT << HITS_SHIFT)
#define TIME_BITS ((UINT64_C(1) << HITS_SHIFT) - 1)
/* Set in every name, so that none looks like one of the two kinds of free slot. */
#define NAMED (UINT64_C(1) << 28)
#define EMPTY 0
#define VACATED 1 /* a search goes on past it */

#define SMALLEST_CAPACITY ((size_t)256)

/* Open addressing with linear probing. A name never moves within a table. */
struct index_table {
    size_t capacity;
    size_t names, occupied; /* the writer's; vacated slots are still occupied */
    _Atomic uint64_t slots[];
};

static uint64_t read_slot(const struct index_table *table, size_t at) {
    return atomic_load_explicit(&table->slots[at], memory_order_relaxed);
}

static void write_slot(struct index_table *table, size_t at, uint64_t slot) {
    atomic_store_explicit(&table->slots[at], slot, memory_order_relaxed);
}

/* Losing a race loses one count, which does no harm. */
static void amend_slot(struct index_table *table, size_t at, uint64_t seen, uint64_t slot) {
    if (slot != seen)
        atomic_compare_exchange_strong_explicit(&table->slots[at], &seen, slot,
                                                memory_order_relaxed, memory_order_relaxed);
}

static size_t home_of(const struct index_table *table, uint64_t name) {
    return (size_t)((name >> 32) * table->capacity >> 32);
}

static size_t after(const struct index_table *table, size_t at) {
    return at + 1 == table->capacity ? 0 : at + 1;
}

/* Moves *at on to the next slot that agrees with `name` in `bits`, and returns it, or EMPTY. */
static uint64_t seek(const struct index_table *table, size_t *at, uint64_t name, uint64_t bits) {
    uint64_t slot;
    while ((slot = read_slot(table, *at)) != EMPTY && ((slot ^ (name | NAMED)) & bits))
        *at = after(table, *at);
    return slot;
}

/* 0 stands for never. */
static uint64_t stamp_of(int64_t time) {
    return time == INDEX_NEVER ? 0 : (uint64_t)(time / SECOND) % TIME_BITS + 1;
}

static int64_t idle_time(uint64_t slot, int64_t now) {
    if (!(slot & TIME_BITS))
        return INDEX_NEVER;
    /* Another thread's "now" may be a second ahead. */
    uint64_t seconds = (stamp_of(now) + 1 + TIME_BITS - (slot & TIME_BITS)) % TIME_BITS;
    return seconds ? (int64_t)(seconds - 1) * SECOND : 0;
}

static unsigned hits_of(uint64_t slot) {
    return (unsigned)((slot & HITS_BITS) >> HITS_SHIFT);
}

static struct index_table *new_table(size_t names) {
    size_t capacity = MAX(names * 5 / 2, SMALLEST_CAPACITY);
    struct index_table *table = calloc(1, sizeof *table + capacity * sizeof table->slots[0]);
    if (table)
        table->capacity = capacity;
    return table;
}

bool index_init(struct index *index, size_t hazards) {
    index->table = new_table(0);
    index->hazards = aligned_alloc(alignof(struct index_hazard), hazards * sizeof *index->hazards);
    if (!index->table || !index->hazards)
        return false;
    memset(index->hazards, 0, hazards * sizeof *index->hazards);
    index->hazard_count = hazards;
    return true;
}

void index_free(struct index *index) {
    free(index->table);
    free(index->hazards);
}

struct index_hazard *index_hazard_acquire(struct index *index) {
    for (size_t i = 0; i < index->hazard_count; i++)
        if (!atomic_exchange(&index->hazards[i].taken, true))
            return &index->hazards[i];
    return NULL;
}

void index_hazard_release(struct index_hazard *hazard) {
    hazard->taken = false;
}

uint64_t index_name(uint64_t url_hash, const struct variant *variant) {
    return (url_hash & URL_BITS) | NAMED | (uint64_t)variant->bytes[0] << 20;
}

static struct index_table *enter(struct index *index, struct index_hazard *hazard) {
    struct index_table *table;
    do {
        table = index->table;
        hazard->table = table;
    } while (table != index->table);
    return table;
}

static void leave(struct index_hazard *hazard) {
    atomic_store_explicit(&hazard->table, NULL, memory_order_release);
}

struct index_match index_probe(struct index *index, struct index_hazard *hazard, uint64_t url_hash,
                               int64_t now) {
    struct index_match match = {0};
    struct index_table *table = enter(index, hazard);
    size_t at = home_of(table, url_hash);
    for (uint64_t slot; (slot = seek(table, &at, url_hash, URL_BITS)); at = after(table, at)) {
        int64_t idle = idle_time(slot, now);
        match.present = true;
        match.hit |= hits_of(slot) > 0;
        match.idle = MAX(match.idle, idle);
    }
    leave(hazard);
    return match;
}

void index_count_hit(struct index *index, struct index_hazard *hazard, uint64_t name, int64_t now) {
    struct index_table *table = enter(index, hazard);
    size_t at = home_of(table, name);
    uint64_t slot = seek(table, &at, name, NAME_BITS);
    uint64_t hits = MIN(hits_of(slot) + 1, S3FIFO_HIT_LIMIT);
    if (slot)
        amend_slot(table, at, slot, name | hits << HITS_SHIFT | stamp_of(now));
    leave(hazard);
}

void index_touch(struct index *index, struct index_hazard *hazard, uint64_t url_hash, int64_t now) {
    struct index_table *table = enter(index, hazard);
    size_t at = home_of(table, url_hash);
    for (uint64_t slot; (slot = seek(table, &at, url_hash, URL_BITS)); at = after(table, at))
        amend_slot(table, at, slot, (slot & ~TIME_BITS) | stamp_of(now));
    leave(hazard);
}

static void insert(struct index_table *table, uint64_t slot) {
    size_t at = home_of(table, slot);
    while (read_slot(table, at) & NAMED)
        at = after(table, at);
    table->occupied += read_slot(table, at) == EMPTY;
    table->names++;
    write_slot(table, at, slot);
}

static bool rebuild(struct index *index, size_t names) {
    struct index_table *old = index->table, *table = new_table(names);
    if (!table)
        return false;
    for (size_t at = 0; at < old->capacity; at++) {
        uint64_t slot = read_slot(old, at);
        if (slot & NAMED)
            insert(table, slot);
    }
    index->table = table;
    /* A reactor is inside a table for the length of one search. */
    for (size_t i = 0; i < index->hazard_count; i++)
        while (index->hazards[i].table == old)
            sched_yield();
    free(old);
    return true;
}

bool index_reserve(struct index *index, size_t count) {
    struct index_table *table = index->table;
    size_t names = table->names + count;
    bool crowded = table->occupied + count > table->capacity / 10 * 7;
    bool wasteful = index->complete && table->capacity > MAX(5 * names, SMALLEST_CAPACITY);
    return !(crowded || wasteful) || rebuild(index, names) || !crowded;
}

void index_reset(struct index *index, size_t expected) {
    struct index_table *table = index->table;
    index->complete = false;
    for (size_t at = 0; at < table->capacity; at++)
        write_slot(table, at, EMPTY);
    table->names = table->occupied = 0;
    index_reserve(index, expected);
}

void index_add(struct index *index, uint64_t name, int64_t last_use) {
    insert(index->table, name | stamp_of(last_use));
}

void index_remove(struct index *index, uint64_t name) {
    struct index_table *table = index->table;
    size_t at = home_of(table, name);
    if (!seek(table, &at, name, NAME_BITS))
        return;
    write_slot(table, at, VACATED);
    table->names--;
    /* No search needs to pass the vacated slots at the end of a run. */
    while (read_slot(table, at) == VACATED && read_slot(table, after(table, at)) == EMPTY) {
        write_slot(table, at, EMPTY);
        table->occupied--;
        at = (at ? at : table->capacity) - 1;
    }
}

unsigned index_hits(struct index *index, uint64_t name) {
    struct index_table *table = index->table;
    size_t at = home_of(table, name);
    return hits_of(seek(table, &at, name, NAME_BITS));
}

void index_set_hits(struct index *index, uint64_t name, unsigned hits) {
    struct index_table *table = index->table;
    size_t at = home_of(table, name);
    uint64_t slot = seek(table, &at, name, NAME_BITS);
    if (slot)
        write_slot(table, at, (slot & ~HITS_BITS) | (uint64_t)hits << HITS_SHIFT);
}
