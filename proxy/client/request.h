/* The life of a request:
 *
 *   READ_HEAD -> AUTHORIZE -> (LOG_IN) -> LOOKUP -> (AWAIT_FETCH) -> PREPARE -> DELIVER -> FLUSH
 *
 * with RELAY in place of the cache for a response that is not stored, Local request for one of
 * Larder's own, INTERCEPT or TUNNEL after CONNECT, TUNNEL after a 101, and FAIL from any of them.
 */
#ifndef PROXY_CLIENT_REQUEST_H
#define PROXY_CLIENT_REQUEST_H

#include "proxy/client/connection.h"

/* Runs the connection's request as far as it can go, beginning one if there is none. When it ends,
 * the connection is set to wait for the next, or closed. */
void request_run(struct connection *connection);
/* Ends the request where it stands, and closes the connection. */
void request_abort(struct connection *connection);

#endif
