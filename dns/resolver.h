/* DNS lookups of exact names for one reactor: a cache of answers and of failures, and one query for
 * all who ask the same question at once. Everything here runs on that reactor's thread. */
#ifndef DNS_RESOLVER_H
#define DNS_RESOLVER_H

#include "core/address.h"
#include "core/reactor.h"
#include "dns/resolv_conf.h"

/* Once for the process, before any reactor starts and after all have ended. */
bool dns_library_init(void);
void dns_library_free(void);

struct dns_options {
    const struct address *servers; /* with ports; none means the system's */
    size_t server_count;
    int64_t timeout; /* for a whole lookup, retries included */
};

/* One question and its answer. It lives in the asker's memory; a zeroed one may be cancelled. */
struct dns_lookup {
    enum dns_status status;
    size_t count;
    struct address addresses[DNS_ADDRESS_LIMIT]; /* with port 0 */

    struct link link; /* the rest is the resolver's */
    struct task *wake;
};

struct dns_resolver;

/* Copies the options. Logs why, and returns NULL, if it fails. */
struct dns_resolver *dns_resolver_new(struct reactor *reactor, const struct dns_options *options);
/* Every lookup must have ended or been cancelled. Accepts NULL. */
void dns_resolver_free(struct dns_resolver *resolver);
/* Later lookups use these options and an empty cache; those in flight go on. If it fails, it logs
 * why and changes nothing. */
bool dns_resolver_configure(struct dns_resolver *resolver, const struct dns_options *options);

/* Takes in any change to resolv.conf and returns it, valid until the next call on this resolver.
 * *version changes whenever it may have. */
const struct resolv_conf *dns_resolver_conf(struct dns_resolver *resolver, unsigned *version);
int64_t dns_resolver_timeout(const struct dns_resolver *resolver);

/* Asks for the addresses of one family (ADDRESS_V4 or ADDRESS_V6) of `name`, which is in lower
 * case, has no final dot and is not searched for. If the status is DNS_PENDING on return, `wake` is
 * scheduled when it changes. */
void dns_lookup_start(struct dns_resolver *resolver, struct dns_lookup *lookup, struct span name,
                      int family, struct task *wake);
/* Harmless on a lookup that has ended. The query goes on, for others and for the cache. */
void dns_lookup_cancel(struct dns_lookup *lookup);

#endif
