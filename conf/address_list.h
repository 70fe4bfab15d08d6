/* A set of IP addresses, given as single addresses, CIDR blocks and ranges. Immutable once loaded,
 * so any thread may ask it. */
#ifndef CONF_ADDRESS_LIST_H
#define CONF_ADDRESS_LIST_H

#include "core/address.h"

struct address_list;

/* NULL is the empty list. The port plays no part. */
bool address_list_has(const struct address_list *list, const struct address *address);

#endif
