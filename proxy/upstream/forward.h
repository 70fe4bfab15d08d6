/* The head of a request as it is sent on (RFC 9110, 7.6). */
#ifndef PROXY_UPSTREAM_FORWARD_H
#define PROXY_UPSTREAM_FORWARD_H

#include "cache/cache_fetch.h"
#include "proxy/upstream/route.h"

/* `parent` is the one that reads it, if any. The cache fetch may be NULL. */
void forward_write_head(struct buffer *out, const struct http_head *request,
                        const struct route *route, const struct parent *parent,
                        struct cache_fetch *cache_fetch);
/* Asks a parent for a tunnel to the route's origin. */
void forward_write_connect(struct buffer *out, const struct route *route,
                           const struct parent *parent);

/* A request without a body that has `method` and those of the request's fields that are in the set.
 * Its route says where it goes. NULL if memory ran out. */
struct http_head *forward_derive(const struct http_head *request, struct span method,
                                 uint64_t fields);

/* False unless the request is one that Max-Forwards applies to, and has a valid one. */
bool forward_hops_left(const struct http_head *request, uint64_t *hops);

#endif
