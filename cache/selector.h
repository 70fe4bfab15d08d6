/* Which URLs a purge or a listing is about. */
#ifndef CACHE_SELECTOR_H
#define CACHE_SELECTOR_H

#include "core/span.h"

enum selector_kind { SELECT_URL, SELECT_PREFIX, SELECT_HOST, SELECT_ALL };

struct selector {
    enum selector_kind kind;
    /* In the spelling of struct url. A prefix reaches at least to the slash after the host. A host
     * is "example.com", or ".example.com" with its subdomains. */
    struct span text;
};

bool selector_matches(const struct selector *selector, struct span url);

#endif
