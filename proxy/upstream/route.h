/* Where a request is going, for whom, and under what settings. */
#ifndef PROXY_UPSTREAM_ROUTE_H
#define PROXY_UPSTREAM_ROUTE_H

#include "proxy/access/rules.h"

struct upstream_options {
    struct span name; /* for Via */
    bool forwarded_for;
    const struct access_rules *rules;
    int64_t connect_timeout, response_timeout, transfer_timeout, unattended_fill_timeout;
};

struct route {
    struct url url;
    struct address client;
    const struct upstream_options *options;
};

#endif
