/* The content of a hosts file, sorted for lookups. It never changes, so any thread may read it. */
#ifndef DNS_HOSTS_H
#define DNS_HOSTS_H

#include "core/buffer.h"
#include "dns/answer.h"

#define HOSTS_NAME_LIMIT 2000000

/* A zeroed one is empty. */
struct hosts {
    struct buffer index; /* of records, each with the places of a name and an address in `data` */
    struct buffer data;
    bool is_cut; /* there were names beyond the limit */
};

/* Fills a zeroed table, skipping what is no address or no name. False if memory ran out; hosts_free
 * is then still due. */
bool hosts_parse(struct hosts *hosts, struct span text);
void hosts_free(struct hosts *hosts);

/* False if the name, in lower case and without a final dot, is not listed. One that is listed only
 * for the other family gets DNS_NO_ADDRESS, or DNS would lead around the file. */
bool hosts_find(const struct hosts *hosts, struct span name, int family, struct dns_answer *answer);

#endif
