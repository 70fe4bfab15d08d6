/* Making a TCP connection to the next hop: RESOLVE, then CONNECT, with the addresses of both
 * families raced as RFC 8305 describes. */
#ifndef PROXY_UPSTREAM_HAPPY_EYEBALLS_H
#define PROXY_UPSTREAM_HAPPY_EYEBALLS_H

#include "core/step.h"
#include "proxy/upstream/origin_connection.h"
#include "proxy/upstream/upstream.h"

struct happy_eyeballs;

/* To the parent, or with NULL, to those of the origin's addresses that the client may reach. The
 * route must outlast the race. NULL if memory ran out. */
struct happy_eyeballs *happy_eyeballs_new(struct upstream *upstream, const struct route *route,
                                          const struct parent *parent, struct task *wake);
/* Accepts NULL. */
void happy_eyeballs_free(struct happy_eyeballs *race);

/* Call it at first and whenever `wake` has run. With STEP_DONE there is either a failure or a
 * connection, which is the caller's. */
enum step happy_eyeballs_advance(struct happy_eyeballs *race, struct origin_connection **connection,
                                 struct failure *failure);

#endif
