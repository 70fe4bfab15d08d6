/* Puts the configuration's cache rules into the cache's terms. */
#ifndef PROXY_CLIENT_RULING_H
#define PROXY_CLIENT_RULING_H

#include "cache/treatment.h"
#include "conf/cache_rules.h"
#include "http/url.h"

/* The rule for the URL, or NULL, and either way its treatment. Any thread. */
const struct cache_rule *ruling_find(const struct cache_rules *rules, const struct url *url,
                                     struct treatment *treatment);

#endif
