/* One exchange with an origin: DIAL, SEND, AWAIT_HEAD, RECEIVE, DONE.
 *
 * The request that starts a fetch drives it, by calling fetch_advance whenever its task runs, until
 * it lets go. A fetch that may still fill the cache then goes on by itself. */
#ifndef PROXY_UPSTREAM_FETCH_H
#define PROXY_UPSTREAM_FETCH_H

#include "proxy/upstream/fetch_state.h"

/* NULL if memory ran out. One in the background is not the caller's to use or release. */
struct fetch *fetch_start(struct upstream *upstream, const struct fetch_order *order);
void fetch_advance(struct fetch *fetch);
/* Accepts NULL. */
void fetch_release(struct fetch *fetch);

/* In FETCH_HOLD, once the client's wire has the head: relays the body to it. */
void fetch_pass_on(struct fetch *fetch);
/* In FETCH_HOLD, after a 101: gives up the connection. */
struct origin_connection *fetch_take_uplink(struct fetch *fetch);

/* Ends the fetches that are going on by themselves. */
void fetch_stop_all(struct upstream *upstream);

#endif
