/* Getting a question answered by a list of name servers. It goes to each in turn, again and again,
 * and the first answer to any of those attempts counts. For one reactor's thread. */
#ifndef DNS_FAILOVER_H
#define DNS_FAILOVER_H

#include "dns/resolv_conf.h"

struct dns_failover;

/* It must be configured before it is asked. NULL if memory ran out. */
struct dns_failover *dns_failover_new(struct reactor *reactor);
/* Questions still open end with DNS_SERVER_FAILED. Accepts NULL. */
void dns_failover_free(struct dns_failover *failover);
/* Later attempts go to these servers, and earlier ones are still heard. If it fails, it logs why
 * and changes nothing. */
bool dns_failover_configure(struct dns_failover *failover, const struct dns_server_list *servers,
                            int64_t timeout);

/* Calls `answered` exactly once, within the timeout, and perhaps before it returns. The name must
 * be valid, and is copied. */
void dns_failover_ask(struct dns_failover *failover, struct span name, int family,
                      void (*answered)(void *asker, const struct dns_answer *answer), void *asker);

#endif
