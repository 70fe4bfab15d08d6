/* A fetch's dealings with the cache: what it asks the origin, and what becomes of the answer. A
 * cache fetch has a registered fill from its start, and stays on the reactor that made it. */
#ifndef CACHE_CACHE_FETCH_H
#define CACHE_CACHE_FETCH_H

#include "cache/cache.h"
#include "cache/cache_request.h"

struct cache_fetch {
    struct cache_handle *handle;
    struct fill *fill;
    atomic_uint *origin_fetches;        /* which counts this one */
    struct cache_request cache_request; /* over the cache fetch's own copies, below */
    struct http_head *request;
    struct url url;
    struct cache_policy policy;

    enum http_method method;
    bool is_background; /* it asks for the whole object, whatever the request did */
    struct entry_copy *stale;
    struct http_head *stale_head;
    uint64_t validators; /* the set of its fields that the origin is asked about */
    int64_t sent;
    struct buffer redirect_chain; /* of the redirects that have been followed */

    enum reason refusal; /* once the response has come */
};

struct cache_fetch_params {
    const struct cache_request *cache_request;
    const struct store_key *key;
    const struct entry *stale; /* what is to be checked or replaced, if anything */
    struct span stale_body;
    struct variant expected;
    bool is_background;
};

/* The caller then registers its fill. NULL if too many are in flight, or memory ran out. */
struct cache_fetch *cache_fetch_new(struct cache_handle *handle,
                                    const struct cache_fetch_params *params);
/* A fill that has not ended fails for `reason`. Accepts NULL. */
void cache_fetch_free(struct cache_fetch *cache_fetch, enum reason reason);

/* Adds the cache's own fields to a request that is about to be sent, and returns the set of the
 * client's that must be left out. */
uint64_t cache_fetch_write_fields(struct cache_fetch *cache_fetch, struct buffer *out);

/* Notes that the request is to be sent again, to where a redirect from that address points. */
void cache_fetch_redirect(struct cache_fetch *cache_fetch, const struct address *from,
                          const struct url *to);

enum cache_fetch_verdict {
    CACHE_FETCH_PASS,      /* the response is not stored, and goes straight to the client */
    CACHE_FETCH_FEED,      /* its body goes to the fill */
    CACHE_FETCH_REFRESHED, /* the fill has the stored response, brought up to date */
    CACHE_FETCH_RETRY,     /* it is a 304 for something else; the stored response is dropped */
};

/* Takes the final head. `is_logged_in` says that the connection has carried NTLM or Negotiate. */
enum cache_fetch_verdict cache_fetch_receive(struct cache_fetch *cache_fetch,
                                             const struct http_head *response,
                                             const struct address *origin, bool is_logged_in);

#endif
