/* Making a TCP connection to the next hop: RESOLVE, then CONNECT, with the addresses of both
 * families raced as RFC 8305 describes. */
#ifndef PROXY_UPSTREAM_RACE_H
#define PROXY_UPSTREAM_RACE_H

#include "core/step.h"
#include "proxy/upstream/upstream.h"

struct race;

/* To the parent, or with NULL, to those of the origin's addresses that the client may reach. The
 * route must outlast the race. NULL if memory ran out. */
struct race *race_new(struct upstream *upstream, const struct route *route,
                      const struct parent *parent, struct task *wake);
/* Accepts NULL. */
void race_free(struct race *race);

/* As dial_advance. */
enum step race_advance(struct race *race, struct uplink **uplink, struct failure *failure);

#endif
