/* What one reactor has for reaching origins. */
#ifndef PROXY_UPSTREAM_UPSTREAM_H
#define PROXY_UPSTREAM_UPSTREAM_H

#include "cache/cache.h"
#include "core/workers.h"
#include "dns/resolver.h"
#include "proxy/upstream/pool.h"

struct upstream {
    struct reactor *reactor;
    struct cache_handle *cache;
    struct dns_resolver *resolver;
    struct workers *workers;
    struct pool pool;
    struct pipe_pool pipes;
    struct list loose_fetches; /* those that no request is driving */
    struct counter refused_lookups;
    struct counter bytes_from_origins; /* and from parents, whoever asked */
    /* Closes idle connections, when descriptors have run out. False if there were none. */
    bool (*shed)(struct upstream *upstream);
};

#endif
