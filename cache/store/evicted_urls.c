#include "cache/store/evicted_urls.h"

#include <stdlib.h>

#include "core/macros.h"

#define WAYS 4
/* About as many as a cache of objects of this size holds. */
#define BYTES_PER_MARK (16 * KIB)
#define FEWEST_MARKS (16 * KIB)
#define MOST_MARKS (4 * MIB)

bool evicted_urls_init(struct evicted_urls *urls, uint64_t cache_size) {
    urls->bucket_count = MIN(MAX(cache_size / BYTES_PER_MARK, FEWEST_MARKS), MOST_MARKS) / WAYS;
    urls->marks = calloc(urls->bucket_count * WAYS, sizeof *urls->marks);
    return urls->marks != NULL;
}

void evicted_urls_free(struct evicted_urls *urls) {
    free((void *)urls->marks);
}

/* A name in the index has only the top 35 bits of the hash. */
static uint32_t mark_of(uint64_t hash) {
    return (uint32_t)(hash >> 29) | UINT32_C(1) << 31;
}

static _Atomic uint32_t *ways_for(const struct evicted_urls *urls, uint64_t hash) {
    return &urls->marks[((hash >> 32) * urls->bucket_count >> 32) * WAYS];
}

/* WAYS if it is not there. */
static size_t find(const _Atomic uint32_t *ways, uint32_t mark) {
    size_t way = 0;
    while (way < WAYS && ways[way] != mark)
        way++;
    return way;
}

void evicted_urls_add(struct evicted_urls *urls, uint64_t hash) {
    _Atomic uint32_t *ways = ways_for(urls, hash);
    size_t way = MIN(find(ways, mark_of(hash)), WAYS - 1);
    for (; way; way--)
        atomic_store_explicit(&ways[way], ways[way - 1], memory_order_relaxed);
    atomic_store_explicit(&ways[0], mark_of(hash), memory_order_relaxed);
}

void evicted_urls_remove(struct evicted_urls *urls, uint64_t hash) {
    _Atomic uint32_t *ways = ways_for(urls, hash);
    size_t way = find(ways, mark_of(hash));
    if (way < WAYS)
        ways[way] = 0;
}

bool evicted_urls_has(const struct evicted_urls *urls, uint64_t hash) {
    return find(ways_for(urls, hash), mark_of(hash)) < WAYS;
}
