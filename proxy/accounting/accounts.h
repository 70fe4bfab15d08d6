/* One reactor's counters and access log, and what a record adds to them. For that reactor; other
 * threads may only read the counters. */
#ifndef PROXY_ACCOUNTING_ACCOUNTS_H
#define PROXY_ACCOUNTING_ACCOUNTS_H

#include "proxy/accounting/access_log.h"
#include "proxy/accounting/traffic.h"

struct accounts {
    struct reactor *reactor;
    struct access_log log;
    struct traffic traffic;
    /* On the proxy port, counting those that the acceptor has sent and that have not arrived. */
    atomic_size_t connection_count;
};

/* For zeroed ones. The log starts off. */
void accounts_init(struct accounts *accounts, struct reactor *reactor, struct broadcast *broadcast);
void accounts_free(struct accounts *accounts);

/* These follow one request, in this order. All but the last come before the client can see what
 * they count, so that no client is ahead of the counters. */

/* As soon as it is known. Only the first call counts. */
void accounts_count_request(struct accounts *accounts, struct record *record,
                            enum request_kind kind);
/* Once the response's head is settled. */
void accounts_count_response(struct accounts *accounts, struct record *record);
/* Once a miss that had `refusal_may_follow` has its final reason. */
void accounts_count_reason(struct accounts *accounts, struct record *record);
/* Whenever the request stops running, with all that it has sent. */
void accounts_count_bytes(struct accounts *accounts, struct record *record, uint64_t sent);
/* When it fails after its head. */
void accounts_count_cut(struct accounts *accounts, const struct record *record);
void accounts_end_request(struct accounts *accounts, struct record *record);

void accounts_end_unattended_fetch(struct accounts *accounts, const struct record *record);

#endif
