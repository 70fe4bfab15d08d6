/* Host names, as DNS limits them. Any thread. */
#ifndef DNS_NAME_H
#define DNS_NAME_H

#include "core/span.h"

#define DNS_NAME_LIMIT 253
#define DNS_NAME_SIZE (DNS_NAME_LIMIT + 1)

/* Whether it can be asked about. A final dot, or anything that resembles an address, cannot. */
bool dns_name_is_valid(struct span name);

static inline struct span dns_name_without_root(struct span name) {
    return span_first(name, name.length - span_ends_with(name, SPAN(".")));
}

#endif
