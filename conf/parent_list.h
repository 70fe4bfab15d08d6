/* Parent proxies, in the order given. A zeroed list is empty. Any thread may read a loaded one. */
#ifndef CONF_PARENT_LIST_H
#define CONF_PARENT_LIST_H

#include <stdatomic.h>

#include "conf/setting_type.h"
#include "core/address.h"

#define PARENT_LIMIT 16

struct parent {
    char *authority;               /* "host:port" */
    struct span host;              /* within it; in lower case, without brackets */
    struct address address;        /* of no family unless the host is an address; with the port */
    char *credentials;             /* the value of Proxy-Authorization, or NULL */
    uint64_t id;                   /* the same for the same parent and login in any configuration */
    _Atomic int64_t shunned_until; /* steady time; the one field that changes after loading */
};

struct parent_list {
    struct parent *items;
    size_t count;
};

extern const struct setting_type setting_parents; /* struct parent_list */

#endif
