/* Recent answers and failures, for one thread. When it is full, the least recently used goes. */
#ifndef DNS_CACHE_H
#define DNS_CACHE_H

#include "core/list.h"
#include "core/table.h"
#include "dns/answer.h"

#define DNS_CACHE_LIMIT 8192

struct dns_cache {
    struct table table;
    struct list by_use; /* least recent first */
};

/* False if memory ran out; dns_cache_free is then still due. */
bool dns_cache_init(struct dns_cache *cache);
void dns_cache_free(struct dns_cache *cache);
void dns_cache_clear(struct dns_cache *cache);

/* NULL if there is none or it has expired. Valid until the next call on this cache. */
const struct dns_answer *dns_cache_find(struct dns_cache *cache, struct span key, int64_t now);
/* Copies the key and the answer, in place of any earlier one. Without memory it keeps nothing. */
void dns_cache_add(struct dns_cache *cache, struct span key, const struct dns_answer *answer,
                   int64_t now);

#endif
