/* Getting a question answered by a list of name servers. It goes to each in turn, again and again,
 * and the first answer to any of those attempts counts. For one reactor's thread. */
#ifndef DNS_TRANSPORT_H
#define DNS_TRANSPORT_H

#include "dns/resolv_conf.h"

struct dns_transport;

/* It must be configured before it is asked. NULL if memory ran out. */
struct dns_transport *dns_transport_new(struct reactor *reactor);
/* Questions still open end with DNS_SERVER_FAILED. Accepts NULL. */
void dns_transport_free(struct dns_transport *transport);
/* Later attempts go to these servers, and earlier ones are still heard. If it fails, it logs why
 * and changes nothing. */
bool dns_transport_configure(struct dns_transport *transport, const struct dns_server_list *servers,
                             int64_t timeout);

/* Calls `answered` exactly once, within the timeout, and perhaps before it returns. The name must
 * be valid, and is copied. */
void dns_transport_ask(struct dns_transport *transport, struct span name, int family,
                       void (*answered)(void *asker, const struct dns_answer *answer), void *asker);

#endif
