/* How many connections are open, on each port and from each client. Any thread. It is consulted
 * when a connection opens or closes, and never for a request. */
#ifndef PROXY_CLIENT_CENSUS_H
#define PROXY_CLIENT_CENSUS_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/address.h"
#include "core/table.h"

struct census {
    atomic_size_t on_port[2]; /* indexed by whether it is the admin port */
    pthread_mutex_t lock;     /* guards the table and its items; nothing is locked under it */
    struct table clients;
};

/* The connections of one IPv4 address, or of one IPv6 /64, in which a host may pick any address. */
struct household;

/* False if memory ran out; census_free is then still due. */
bool census_init(struct census *census);
/* Once every connection has left. Harmless on a zeroed one. */
void census_free(struct census *census);

/* False, and nothing is counted, if the port has `limit` already. */
bool census_enter_port(struct census *census, bool is_admin, size_t limit);
void census_leave_port(struct census *census, bool is_admin);

/* NULL, and nothing is counted, if the client has `limit` already (*is_full) or memory ran out. */
struct household *census_enter_household(struct census *census, const struct address *client,
                                         size_t limit, bool *is_full);
/* Accepts NULL. */
void census_leave_household(struct census *census, struct household *household);

#endif
