#include "dns/cache.h"

#include <stdlib.h>

/* The floor is for servers that say 0. */
#define SHORTEST_LIFETIME (2 * SECOND)
#define LONGEST_LIFETIME HOUR
/* c-ares does not pass on the SOA record that would say how long a denial holds. */
#define DENIAL_LIFETIME (10 * SECOND)
/* Long enough to spare a failing server a flood, and short enough for a person who tries again. */
#define FAILURE_LIFETIME SECOND

struct entry {
    struct table_item item;
    struct link link;
    int64_t expires;
    struct dns_answer answer;
    char key[];
};

static int64_t lifetime_of(const struct dns_answer *answer) {
    switch (answer->status) {
    case DNS_FOUND:
        return MIN(MAX(answer->ttl, SHORTEST_LIFETIME), LONGEST_LIFETIME);
    case DNS_NO_SUCH_NAME:
    case DNS_NO_ADDRESS:
        return DENIAL_LIFETIME;
    case DNS_SERVER_FAILED:
    case DNS_TIMED_OUT:
        return FAILURE_LIFETIME;
    case DNS_PENDING:
    case DNS_OVERLOADED:
        break;
    }
    return 0;
}

static void drop(struct dns_cache *cache, struct entry *entry) {
    table_remove(&cache->table, &entry->item);
    link_remove(&entry->link);
    free(entry);
}

static struct entry *find(const struct dns_cache *cache, struct span key) {
    struct table_item *item = table_find(&cache->table, key);
    return item ? OWNER_OF(item, struct entry, item) : NULL;
}

bool dns_cache_init(struct dns_cache *cache) {
    list_init(&cache->by_use);
    return table_init(&cache->table, DNS_CACHE_LIMIT);
}

void dns_cache_free(struct dns_cache *cache) {
    dns_cache_clear(cache);
    table_free(&cache->table);
}

void dns_cache_clear(struct dns_cache *cache) {
    LIST_EACH (link, &cache->by_use)
        drop(cache, OWNER_OF(link, struct entry, link));
}

const struct dns_answer *dns_cache_find(struct dns_cache *cache, struct span key, int64_t now) {
    struct entry *entry = find(cache, key);
    if (!entry || entry->expires <= now)
        return NULL;
    link_remove(&entry->link);
    list_append(&cache->by_use, &entry->link);
    return &entry->answer;
}

void dns_cache_add(struct dns_cache *cache, struct span key, const struct dns_answer *answer,
                   int64_t now) {
    int64_t lifetime = lifetime_of(answer);
    struct entry *entry = lifetime ? malloc(sizeof *entry + key.length) : NULL;
    if (!entry)
        return;
    struct entry *earlier = find(cache, key);
    if (earlier)
        drop(cache, earlier);
    else if (cache->table.count == DNS_CACHE_LIMIT)
        drop(cache, OWNER_OF(list_first(&cache->by_use), struct entry, link));

    *entry = (struct entry){.expires = now + lifetime, .answer = *answer};
    char *cursor = entry->key;
    table_add(&cache->table, &entry->item, span_place(key, &cursor));
    list_append(&cache->by_use, &entry->link);
}
