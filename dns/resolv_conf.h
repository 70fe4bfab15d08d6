/* What resolv.conf(5) says about name servers and searching. c-ares 1.34 does not give out the
 * search list that it reads, and res_ninit shows only six domains of it. Any thread. */
#ifndef DNS_RESOLV_CONF_H
#define DNS_RESOLV_CONF_H

#include "dns/channel.h"
#include "dns/name.h"

#define DNS_SERVER_LIMIT 16
#define DNS_DOMAIN_LIMIT 32

struct dns_server_list {
    struct dns_server items[DNS_SERVER_LIMIT];
    size_t count;
    bool rotate;
};

struct resolv_conf {
    struct dns_server_list servers; /* at least one */
    char domains[DNS_DOMAIN_LIMIT][DNS_NAME_SIZE];
    size_t domain_count;
    unsigned ndots;
    bool no_tld_query;
    bool is_cut; /* there were servers or domains beyond the limits */
};

/* What else has a say. Each is NULL if it is not set. */
struct resolv_environment {
    const char *host_name, *localdomain, *res_options;
};

/* Skips whatever it does not understand. */
void resolv_conf_parse(struct resolv_conf *conf, struct span text,
                       const struct resolv_environment *environment);

#endif
