/* Holds a sender to a least rate. Only time spent waiting for the sender counts against it, and
 * being ahead earns nothing, so a fast start does not pay for a trickle. */
#ifndef PROXY_UPSTREAM_MIN_RATE_H
#define PROXY_UPSTREAM_MIN_RATE_H

#include "core/macros.h"

/* A zeroed one is on time. */
struct min_rate {
    int64_t awaited_since; /* 0 while the delay is not the sender's */
    int64_t shortfall;     /* in thousandths of a byte */
};

/* Notes the bytes that have come since the last call, and whether the sender is awaited from now
 * on. False once it is more than `patience` behind `rate` bytes a second. */
static inline bool min_rate_is_kept(struct min_rate *state, int64_t now, uint64_t bytes,
                                    bool is_awaited, int64_t rate, int64_t patience) {
    int64_t due = state->awaited_since ? (now - state->awaited_since) * rate : 0;
    state->shortfall = MAX(0, state->shortfall + due - (int64_t)bytes * SECOND);
    state->awaited_since = is_awaited ? now : 0;
    return state->shortfall <= patience * rate;
}

#endif
