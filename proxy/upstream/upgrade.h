/* Which offers to switch protocols are passed on (RFC 9110, 7.8). A WebSocket always is. Any other
 * protocol is a tunnel by another name, and so needs a port that CONNECT may use. */
#ifndef PROXY_UPSTREAM_UPGRADE_H
#define PROXY_UPSTREAM_UPGRADE_H

#include "core/buffer.h"
#include "http/head.h"
#include "proxy/upstream/route.h"

/* Whether the route's request has an offer that is passed on. */
bool upgrade_is_offered(const struct route *route);
/* Adds the list of the protocols in that offer. */
void upgrade_write_offer(struct buffer *out, const struct route *route);
/* Whether a 101 names only protocols that were offered to the origin. */
bool upgrade_was_offered(const struct route *route, const struct http_head *response);

#endif
