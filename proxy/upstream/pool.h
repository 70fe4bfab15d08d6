/* Connections to origins, and one reactor's pool of those that are idle. */
#ifndef PROXY_UPSTREAM_POOL_H
#define PROXY_UPSTREAM_POOL_H

#include "core/expiry.h"
#include "core/table.h"
#include "proxy/upstream/route.h"
#include "proxy/wire/wire.h"

struct origin_connection {
    struct wire wire;
    struct address peer;
    struct span origin; /* scheme, host and port; empty if a parent takes any request on it */
    uint64_t parent_id; /* 0 if it is direct */
    const struct tls_trust *trust; /* what verified it, which its session holds; NULL if plain */
    bool is_reused;
    bool is_logged_in; /* it has carried NTLM or Negotiate, and belongs to one client */

    struct pool *pool; /* the rest is for while it is idle */
    struct table_item item;
    struct expiry expiry;
    struct task watch;
};

/* Not yet connected. The parent may be NULL. NULL if memory ran out. */
struct origin_connection *origin_connection_new(const struct route *route,
                                                const struct parent *parent);
/* Accepts NULL. */
void origin_connection_close(struct origin_connection *connection);
/* Whether it leads where the route does, and the route's client may go there. */
bool origin_connection_serves(const struct origin_connection *connection,
                              const struct route *route);
/* Which of the route's parents reads the requests on it; NULL if the origin does. */
const struct parent *origin_connection_reader(const struct origin_connection *connection,
                                              const struct route *route);

struct pool {
    struct table by_origin;
    struct expiry_queue idle;
};

/* False if memory ran out; pool_free is then still due. */
bool pool_init(struct pool *pool, struct reactor *reactor, int64_t idle_timeout);
void pool_free(struct pool *pool);

/* Takes over a connection that has finished an exchange. */
void pool_put(struct pool *pool, struct origin_connection *connection);
/* The most recently used connection that serves the route, or NULL. */
struct origin_connection *pool_take(struct pool *pool, const struct route *route);

#endif
