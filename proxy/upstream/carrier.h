/* The connection that carries a fetch: finding one, trying another, and giving it back. */
#ifndef PROXY_UPSTREAM_CARRIER_H
#define PROXY_UPSTREAM_CARRIER_H

#include "proxy/upstream/fetch_state.h"

/* The stage DIAL: the client's own connection, a pooled one, or a new one. */
enum step carrier_find(struct fetch *fetch);
bool carrier_may_retry(const struct fetch *fetch);
/* After a hang-up. The origin may have closed an idle connection just as the request was written to
 * it, or there may be another parent. */
enum step carrier_retry_or_fail(struct fetch *fetch);
/* While no head has come: moves on from a parent that is silent, or returns STEP_WAIT. */
enum step carrier_watch_parent(struct fetch *fetch);
void carrier_note_answer(struct fetch *fetch);
/* Pools it, pins it to its client or closes it, as the exchange has left it. */
void carrier_give_back(struct fetch *fetch);

#endif
