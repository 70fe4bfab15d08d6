/* Asking the origin, with a HEAD and the client's own credentials, whether the client may have the
 * response that its lookup has found. A rule asks for this with recheck-authorization. */
#ifndef PROXY_REQUEST_REAUTHORIZE_H
#define PROXY_REQUEST_REAUTHORIZE_H

#include "proxy/upstream/fetch.h"

enum reauthorization {
    REAUTHORIZATION_WAITS,
    REAUTHORIZATION_GRANTED,
    REAUTHORIZATION_NOT_GRANTED, /* only the request itself can tell what the origin would give it
                                  */
    REAUTHORIZATION_TIMED_OUT,   /* the fetch has the failure */
};

/* Starts the HEAD, which is then the caller's. NULL if memory ran out. */
struct fetch *reauthorize_start(struct upstream *upstream, const struct route *route,
                                struct config_ref *config,
                                const struct cache_request *cache_request, struct task *wake);
/* Call it at first, and whenever `wake` has run. */
enum reauthorization reauthorize_advance(struct fetch *fetch, const struct entry *entry);

#endif
