/* One reactor's idle connections to origins and parents, which it hands out as streams. */
#ifndef PROXY_UPSTREAM_POOL_H
#define PROXY_UPSTREAM_POOL_H

#include "core/expiry.h"
#include "core/table.h"
#include "proxy/stream/upstream_stream.h"
#include "proxy/upstream/route.h"

struct pool {
    struct table by_destination;
    struct expiry_queue idle;
};

/* False if memory ran out; pool_free is then still due. */
bool pool_init(struct pool *pool, struct reactor *reactor, int64_t idle_timeout);
void pool_free(struct pool *pool);

/* A stream that leads where the route does, and that the route's client may use, or NULL. The
 * client's pinned one comes first; `pin` may be NULL. `is_repeatable` spares the system call that
 * would show a dead connection. */
struct upstream_stream *pool_take(struct pool *pool, const struct route *route,
                                  struct upstream_pin *pin, bool is_repeatable);
/* Takes over a stream whose request was sent whole, and pools, pins or closes it, as the exchange
 * has left it. */
void pool_give_back(struct pool *pool, struct upstream_stream *stream, struct upstream_pin *pin);

/* Whether a request for the URL would go to where the client has logged in. */
bool pool_is_pinned(const struct upstream_pin *pin, const struct url *url);

#endif
