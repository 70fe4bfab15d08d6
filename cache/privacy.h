/* Who may have a stored response. privacy_judge decides that at every lookup, from what the entry
 * says of the request that fetched it, so it also covers what older versions stored. Pure
 * functions. */
#ifndef CACHE_PRIVACY_H
#define CACHE_PRIVACY_H

#include "cache/entry.h"
#include "http/head.h"
#include "http/url.h"

/* The credentials that a request carries. It borrows the request. */
struct requester {
    const struct http_head *request;
    bool has_authorization; /* that field, or a name and password in the URL */
    bool has_token;         /* a field that is named like a secret, such as Private-Token */
    bool has_cookie;
    bool has_custom_field; /* an X- field, which may be a credential of a kind that nobody knows */
};

struct requester requester_of(const struct http_head *request, const struct url *url);

static inline bool requester_has_login(const struct requester *requester) {
    return requester->has_authorization || requester->has_token;
}

/* The flags for an entry that is fetched for this requester. `vary` is as the entry keeps it, and
 * matters only with a token. `reauthorizes` is the rule's recheck-authorization, here and below. */
uint32_t privacy_flags(const struct requester *requester, struct span vary, bool reauthorizes);

enum sharing {
    SHARING_ALLOWED,
    SHARING_NEEDS_REAUTHORIZATION, /* while fresh, if the origin grants this client's HEAD */
    SHARING_NEEDS_VALIDATION,      /* only on a 304 to this client's own conditional request */
    SHARING_FORBIDDEN,
};

/* For an entry whose variant the request selects, after cache_override_apply. */
enum sharing privacy_judge(const struct requester *requester, const struct entry *entry,
                           bool reauthorizes);

#endif
