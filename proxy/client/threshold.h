/* What a new connection must pass before its first request is read: the limits on connections, and
 * from a balancer, the PROXY header. One that fails is told why and closed, so both functions may
 * free it. For the desk's reactor. */
#ifndef PROXY_CLIENT_THRESHOLD_H
#define PROXY_CLIENT_THRESHOLD_H

#include "proxy/client/connection.h"

void threshold_admit(struct connection *connection);
/* While the connection awaits its PROXY header. True once requests may be read from it. */
bool threshold_read_preamble(struct connection *connection);

#endif
