/* The heads and pages that go to a client. Each function adds to the wire's output, and all but the
 * first fill in request->reply. */
#ifndef PROXY_CLIENT_REPLY_H
#define PROXY_CLIENT_REPLY_H

#include "proxy/client/exchange.h"

void reply_interim(struct request *request, const struct http_head *interim);

/* The head of the planned delivery. */
void reply_from_cache(struct request *request);
/* The head of request->fetched, which may be a 101. */
void reply_from_origin(struct request *request);
void reply_tunnel_open(struct request *request);

/* Whole responses: the local request's answer (of a stream, the head), and the page for the
 * failure. */
void reply_with_errand(struct request *request);
void reply_with_failure(struct request *request);

#endif
