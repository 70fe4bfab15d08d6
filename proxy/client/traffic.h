/* What one reactor counts of the requests on the proxy port. /api/stats comes from this table. */
#ifndef PROXY_CLIENT_TRAFFIC_H
#define PROXY_CLIENT_TRAFFIC_H

#include "cache/reason.h"
#include "core/counter.h"

#define TRAFFIC_COUNTERS(X)                                                                        \
    X(REQUESTS, "requests", "Requests received.")                                                  \
    X(HITS, "hits", "Requests answered from the cache, with no fetch of their own.")               \
    X(MISSES, "misses", "Requests that the cache alone could not answer.")                         \
    X(COLLAPSED, "collapsed", "Hits that shared another request's fetch.")                         \
    X(STALE_HITS, "stale_hits", "Hits that were served stale.")                                    \
    X(REVALIDATED, "revalidated", "Misses in which the origin confirmed the stored body.")         \
    X(TUNNELS, "tunnels", "Tunnels opened by CONNECT or a WebSocket upgrade.")                     \
    X(DENIED, "denied", "Requests refused by the access rules.")                                   \
    X(ERRORS, "errors", "Other requests answered with an error of Larder's own.")                  \
    X(BYTES_SENT, "bytes_sent", "Bytes sent to clients.")                                          \
    X(BYTES_FROM_CACHE, "bytes_from_cache", "Bytes sent to clients that no origin had to send.")

enum traffic_counter {
#define X(id, name, help) TRAFFIC_##id,
    TRAFFIC_COUNTERS(X)
#undef X
        TRAFFIC_COUNTER_COUNT
};

struct traffic {
    struct counter counts[TRAFFIC_COUNTER_COUNT];
    /* One for each miss when its head is sent, and another if storing fails only later. */
    struct counter reasons[REASON_COUNT];
};

static inline void traffic_count(struct traffic *traffic, enum traffic_counter which) {
    counter_add(&traffic->counts[which], 1);
}

#endif
