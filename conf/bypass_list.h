/* The destinations that are reached without a parent, in the forms of NO_PROXY: hosts, which may
 * have a port, and blocks of addresses. Immutable once loaded, so any thread may ask it. */
#ifndef CONF_BYPASS_LIST_H
#define CONF_BYPASS_LIST_H

#include "conf/setting_type.h"
#include "core/address.h"

struct bypass_list;

/* NULL is the empty list. `host` is spelt as for a host_list. `address` is of no family unless the
 * host is an address, since no name is looked up. */
bool bypass_list_has(const struct bypass_list *list, struct span host,
                     const struct address *address, uint16_t port);

extern const struct setting_type setting_bypasses; /* struct bypass_list * */

#endif
