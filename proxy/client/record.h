/* What is known of a request that has ended. It borrows everything that it points to. */
#ifndef PROXY_CLIENT_RECORD_H
#define PROXY_CLIENT_RECORD_H

#include "cache/reason.h"
#include "core/address.h"
#include "http/head.h"
#include "proxy/client/stopwatch.h"
#include "proxy/wire/failure.h"

/* Squid's result codes, which log analysers know. */
#define RESULTS(X)                                                                                 \
    X(NONE_NONE)                                                                                   \
    X(TCP_HIT)                                                                                     \
    X(TCP_IMS_HIT)                                                                                 \
    X(TCP_MISS)                                                                                    \
    X(TCP_REFRESH_UNMODIFIED)                                                                      \
    X(TCP_REFRESH_MODIFIED)                                                                        \
    X(TCP_CLIENT_REFRESH_MISS)                                                                     \
    X(TCP_TUNNEL)                                                                                  \
    X(TCP_DENIED)

enum result {
#define X(id) RESULT_##id,
    RESULTS(X)
#undef X
};

/* What the cache did for a request, in fewer words. */
enum outcome {
    OUTCOME_HIT,
    OUTCOME_MISS,
    OUTCOME_REVALIDATED,
    OUTCOME_TUNNEL,
    OUTCOME_DENIED,
    OUTCOME_NONE, /* it never came to a lookup */
    OUTCOME_COUNT,
};

static inline const char *outcome_name(enum outcome outcome) {
    static const char *const names[] = {"hit", "miss", "revalidated", "tunnel", "denied", "none"};
    return names[outcome];
}

struct record {
    const struct http_head *request; /* NULL if it could not be parsed */
    struct span url;                 /* empty if it could not be parsed */
    const struct address *client, *peer;
    bool peer_is_parent;
    struct span user; /* empty unless the client has logged in */
    enum result result;
    enum outcome outcome;
    enum reason reason; /* of a miss */
    const struct failure *failure;
    struct span destination; /* as the failure names it */
    bool is_cut_short;       /* the failure came too late for an error page */
    int status;              /* 0 if no response was begun */
    struct span content_type;
    uint64_t bytes;
    int64_t microseconds;
    const struct stopwatch *stopwatch;
};

#endif
