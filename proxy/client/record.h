/* What is known of a request that has ended. It borrows everything that it points to. */
#ifndef PROXY_CLIENT_RECORD_H
#define PROXY_CLIENT_RECORD_H

#include "cache/reason.h"
#include "core/address.h"
#include "http/head.h"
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

struct record {
    const struct http_head *request; /* NULL if it could not be parsed */
    struct span url;                 /* empty if it could not be parsed */
    const struct address *client, *peer;
    enum result result;
    enum reason reason; /* of a miss */
    const struct failure *failure;
    bool is_cut_short; /* the failure came too late for an error page */
    int status;        /* 0 if no response was begun */
    struct span content_type;
    uint64_t bytes;
    int64_t elapsed;
};

#endif
