/* Asking the origin, with a HEAD and the client's own credentials, whether the client may have the
 * response that its lookup has found. The HEAD is request->fetch. */
#ifndef PROXY_CLIENT_RECHECK_H
#define PROXY_CLIENT_RECHECK_H

#include "proxy/client/exchange.h"

enum recheck_outcome {
    RECHECK_WAITS,
    RECHECK_GRANTED,
    RECHECK_NOT_GRANTED, /* only the request itself can tell what the origin would give it */
    RECHECK_TIMED_OUT,   /* the fetch has the failure */
};

/* Call it at first, with no fetch, and whenever the connection's task has run. */
enum recheck_outcome recheck_advance(struct request *request);

#endif
