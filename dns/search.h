/* Finding a host's addresses: in the hosts file, or else in DNS under each name that resolv.conf
 * makes of it. Both families always come from the same name. For the resolver's reactor. */
#ifndef DNS_SEARCH_H
#define DNS_SEARCH_H

#include "core/timer.h"
#include "dns/resolver.h"

enum { DNS_SIX, DNS_FOUR, DNS_FAMILIES };

/* It lives in the asker's memory; a zeroed one may be cancelled. */
struct dns_search {
    struct dns_lookup lookups[DNS_FAMILIES];

    struct dns_resolver *resolver; /* the rest is the search's own */
    struct task *wake;
    struct timer deadline;
    struct span name;
    bool is_absolute;
    unsigned conf_version;
    size_t next;             /* the number of the next name to try */
    enum dns_status outcome; /* of the names tried so far */
    bool has_ended;
};

/* `name` is in lower case, is not an address, and must outlast the search. A final dot keeps the
 * search list from being used. */
void dns_search_start(struct dns_search *search, struct dns_resolver *resolver,
                      struct reactor *reactor, struct span name, struct task *wake);
/* After DNS_PENDING, `wake` is scheduled when it is worth calling again. DNS_FOUND means that one
 * of the lookups has addresses; the other may still be pending, and schedules `wake` as it ends. */
enum dns_status dns_search_advance(struct dns_search *search);
/* Due before its memory is freed. */
void dns_search_cancel(struct dns_search *search);

#endif
