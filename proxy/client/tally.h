/* Accounting for a request, in the counters and the access log. */
#ifndef PROXY_CLIENT_TALLY_H
#define PROXY_CLIENT_TALLY_H

#include "proxy/client/exchange.h"

/* As soon as it is known. Only the first call counts. */
void tally_kind(struct request *request, enum request_kind kind);
/* Once the head is written and before it is sent, so that no client is ahead of the counters. */
void tally_reply(struct request *request);
/* While a miss is delivered from its fill, which may yet turn out not to be stored. */
void tally_fill(struct request *request, bool is_last_look);
/* When it fails after its head. */
void tally_cut(struct request *request);
/* Whenever the request stops running. */
void tally_bytes(struct request *request);
void tally_end(struct request *request);

/* For a fetch that has ended with no client. */
void tally_unattended(void *desk, const struct fetch_report *report);

#endif
