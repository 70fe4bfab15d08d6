/* What one reactor has for reaching origins. */
#ifndef PROXY_UPSTREAM_UPSTREAM_H
#define PROXY_UPSTREAM_UPSTREAM_H

#include "cache/cache.h"
#include "core/workers.h"
#include "dns/resolver.h"
#include "proxy/upstream/pool.h"

/* What a fetch did while it had no client. It borrows everything that it points to. */
struct fetch_report {
    const struct route *route;
    const struct http_head *response; /* NULL if none came */
    const struct address *peer;
    const struct failure *failure;
    enum reason refusal;
    bool had_copy, has_confirmed_copy, is_complete;
    uint64_t bytes; /* from the origin */
    int64_t duration;
};

struct upstream {
    struct reactor *reactor;
    struct cache_handle *cache;
    struct dns_resolver *resolver;
    struct workers *workers;
    struct pool pool;
    struct pipe_pool pipes;
    struct list loose_fetches; /* those that no request is driving */
    struct counter refused_lookups;
    struct counter bytes_from_origins;     /* and from parents, whoever asked */
    int64_t parent_heard_at[PARENT_LIMIT]; /* when each last answered a request, by its place */
    /* Logs a fetch that has ended with no client. */
    void (*report)(void *context, const struct fetch_report *report);
    void *report_context;
    /* Closes idle connections, when descriptors have run out. False if there were none. */
    bool (*shed)(struct upstream *upstream);
};

#endif
