/* What the admin port can see of the running proxy. */
#ifndef PROXY_ADMIN_ADMIN_H
#define PROXY_ADMIN_ADMIN_H

#include "proxy/admin/reload_order.h"
#include "proxy/client/desk.h"

/* Unchanged while the reactors run. Of other reactors' desks, only the traffic and the
 * counters may be read. */
struct overview {
    struct cache *cache;
    struct workers *workers;
    struct broadcast *broadcast;
    struct connection_limits *limits;
    struct desk **desks;
    size_t desk_count;
    int64_t started; /* on the steady clock */
    struct reloader *reloader;
    void (*order_reload)(struct reloader *reloader, struct reload_order *order);
};

/* One reactor's. */
struct admin {
    const struct overview *overview;
    struct desk *desk;
};

#endif
