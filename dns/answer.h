/* What a name lookup found out. */
#ifndef DNS_ANSWER_H
#define DNS_ANSWER_H

#include "core/address.h"

#define DNS_ADDRESS_LIMIT 8 /* for each family */

enum dns_status {
    DNS_PENDING,
    DNS_FOUND,
    DNS_NO_SUCH_NAME,
    DNS_NO_ADDRESS,    /* the name exists, but has no address of this family */
    DNS_SERVER_FAILED, /* no server could be reached, or none would answer */
    DNS_TIMED_OUT,
    DNS_OVERLOADED, /* too many lookups in flight, or no memory */
};

struct dns_answer {
    enum dns_status status;
    int64_t ttl; /* of the shortest-lived record that led to the addresses; 0 without any */
    size_t count;
    struct address addresses[DNS_ADDRESS_LIMIT];
};

#endif
