/* What one reactor has for serving clients. */
#ifndef PROXY_CLIENT_DESK_H
#define PROXY_CLIENT_DESK_H

#include "cache/cache_request.h"
#include "conf/cache_rules.h"
#include "core/config_ref.h"
#include "core/workers.h"
#include "proxy/client/access_log.h"
#include "proxy/client/connection_limits.h"
#include "proxy/client/local_request.h"
#include "proxy/client/traffic.h"
#include "proxy/upstream/upstream.h"

struct client_options {
    struct upstream_options upstream;
    struct cache_policy policy;
    const struct cache_rules *cache_rules;
    struct basic_auth *basic_auth; /* NULL if no login is needed */
    const char *admin_token;       /* may be NULL */
    const struct address_list *balancers;
    unsigned max_connections, max_client_connections;
    int64_t head_timeout, idle_timeout, collapse_timeout, tunnel_timeout;
};

struct spares {
    struct list requests;
    size_t count;
};

struct desk {
    struct reactor *reactor;
    struct upstream *upstream;
    struct workers *workers;          /* shared: for work that takes the processor, not the disk */
    struct connection_limits *limits; /* shared */
    const struct client_options *options;
    struct config_ref *config; /* on the options */
    enum step (*serve)(void *context, struct local_request *local);
    void *serve_context;

    /* Each connection is in one of these. */
    struct expiry_queue unused, idle, newly_busy, lingering;
    struct list busy;
    bool is_draining;
    size_t refused_count; /* of those that linger */
    struct message shed_order, drain_order;

    struct spares spares;
    struct access_log log;
    struct traffic traffic;
    /* On the proxy port, counting those that the acceptor has sent and that have not arrived. */
    atomic_size_t connection_count;
};

#endif
