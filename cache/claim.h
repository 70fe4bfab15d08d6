/* A fetch's dealings with the cache: what it asks the origin, and what becomes of the answer. A
 * claim has a registered fill from its start, and stays on the reactor that made it. */
#ifndef CACHE_CLAIM_H
#define CACHE_CLAIM_H

#include "cache/cache.h"
#include "cache/demand.h"

struct claim {
    struct cache_handle *handle;
    struct fill *fill;
    atomic_uint *origin_fetches; /* which counts this one */
    struct demand demand;        /* over the claim's own copies, below */
    struct http_head *request;
    struct url url;
    struct cache_policy policy;

    enum http_method method;
    bool is_background; /* it asks for the whole object, whatever the request did */
    struct entry_copy *stale;
    struct http_head *stale_head;
    uint64_t validators; /* the set of its fields that the origin is asked about */
    int64_t sent;
    struct buffer trail; /* of the redirects that have been followed */

    enum reason refusal; /* once the response has come */
};

struct claim_order {
    const struct demand *demand;
    const struct store_key *key;
    const struct entry *stale; /* what is to be checked or replaced, if anything */
    struct span stale_body;
    struct variant expected;
    bool is_background;
};

/* The caller then registers its fill. NULL if too many are in flight, or memory ran out. */
struct claim *claim_new(struct cache_handle *handle, const struct claim_order *order);
/* A fill that has not ended fails for `reason`. Accepts NULL. */
void claim_free(struct claim *claim, enum reason reason);

/* Adds the cache's own fields to a request that is about to be sent, and returns the set of the
 * client's that must be left out. */
uint64_t claim_write_fields(struct claim *claim, struct buffer *out);

/* Notes that the request is to be sent again, to where a redirect from that address points. */
void claim_redirect(struct claim *claim, const struct address *from, const struct url *to);

enum claim_verdict {
    CLAIM_PASS,      /* the response is not stored, and goes straight to the client */
    CLAIM_FEED,      /* its body goes to the fill */
    CLAIM_REFRESHED, /* the fill has the stored response, brought up to date */
    CLAIM_RETRY,     /* it is a 304 for something else; the stored response is dropped */
};

/* Takes the final head. `is_logged_in` says that the connection has carried NTLM or Negotiate. */
enum claim_verdict claim_receive(struct claim *claim, const struct http_head *response,
                                 const struct address *origin, bool is_logged_in);

#endif
