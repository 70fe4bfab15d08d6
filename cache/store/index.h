/* What memory knows of each stored entry: part of its URL's hash, its recent hits and when it was
 * last used, in one word. It may take an absent URL for present, but never the reverse.
 *
 * The store's writer adds and removes. Reactors look and count without a lock, each with its own
 * hazard pointer. Times are on the steady clock. */
#ifndef CACHE_STORE_INDEX_H
#define CACHE_STORE_INDEX_H

#include <stdalign.h>
#include <stdatomic.h>

#include "cache/entry.h"

#define INDEX_NEVER INT64_MAX

/* A hazard pointer: the table that a reactor is searching, which the writer must not free yet. */
struct index_hazard {
    alignas(64) struct index_table *_Atomic table;
    atomic_bool taken;
};

struct index {
    struct index_table *_Atomic table;
    struct index_hazard *hazards;
    size_t hazard_count;
    atomic_bool complete; /* until it has been loaded, absence proves nothing */
};

/* False if memory ran out; index_free must still be called. */
bool index_init(struct index *index, size_t hazards);
void index_free(struct index *index);

/* NULL if all are taken. */
struct index_hazard *index_hazard_acquire(struct index *index);
void index_hazard_release(struct index_hazard *hazard);

/* Tells one variant of one URL from nearly all others. */
uint64_t index_name(uint64_t url_hash, const struct variant *variant);

struct index_match {
    bool present;
    bool hit;     /* a variant has recent hits */
    int64_t idle; /* to the second, of the variant used longest ago; may be INDEX_NEVER */
};

struct index_match index_probe(struct index *index, struct index_hazard *hazard, uint64_t url_hash,
                               int64_t now);
void index_count_hit(struct index *index, struct index_hazard *hazard, uint64_t name, int64_t now);
/* Notes a use, but no hit, of every variant. */
void index_touch(struct index *index, struct index_hazard *hazard, uint64_t url_hash, int64_t now);

/* The rest is for the writer. A name may be added more than once, and is then there as often. */

/* Empties it, to be loaded with about so many names. */
void index_reset(struct index *index, size_t expected);
/* Makes room for `count` additions, which then cannot fail. False if memory ran out. */
bool index_reserve(struct index *index, size_t count);
void index_add(struct index *index, uint64_t name, int64_t last_use);
void index_remove(struct index *index, uint64_t name);
unsigned index_hits(struct index *index, uint64_t name);
void index_set_hits(struct index *index, uint64_t name, unsigned hits);

#endif
