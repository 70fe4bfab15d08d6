/* Which URLs were lately evicted, so that a miss can say that a larger cache would have helped. It
 * forgets the oldest, and errs the other way about once in 5,000. One thread writes; any may ask.
 */
#ifndef CACHE_STORE_EVICTED_URLS_H
#define CACHE_STORE_EVICTED_URLS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct evicted_urls {
    _Atomic uint32_t *marks;
    uint64_t bucket_count;
};

/* False if memory ran out. A zeroed one may be freed. */
bool evicted_urls_init(struct evicted_urls *urls, uint64_t cache_size);
void evicted_urls_free(struct evicted_urls *urls);

/* `hash` is that of the URL's key, or the index's name for one of its variants. */
void evicted_urls_add(struct evicted_urls *urls, uint64_t hash);
void evicted_urls_remove(struct evicted_urls *urls, uint64_t hash);
bool evicted_urls_has(const struct evicted_urls *urls, uint64_t hash);

#endif
