/* What a name lookup found out. */
#ifndef DNS_ANSWER_H
#define DNS_ANSWER_H

#include "dns/resolver.h"

struct dns_answer {
    enum dns_status status;
    int64_t ttl; /* of the shortest-lived record that led to the addresses; 0 without any */
    size_t count;
    struct address addresses[DNS_ADDRESS_LIMIT];
};

#endif
