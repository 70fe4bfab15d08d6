/* Moves one body from wire to wire at the receiver's pace: an upload, a response that is not
 * stored, or one direction of a tunnel. Long plain runs go by splice. */
#ifndef PROXY_WIRE_RELAY_H
#define PROXY_WIRE_RELAY_H

#include "proxy/wire/wire.h"

enum relay_state {
    RELAY_DONE, /* so a zeroed relay has nothing to do */
    RELAY_AWAITS_SENDER,
    RELAY_AWAITS_RECEIVER,
    RELAY_CUT_SHORT, /* by the sender */
    RELAY_MALFORMED,
    RELAY_RECEIVER_GONE,
};

struct relay {
    enum relay_state state;
    struct wire *from, *to;
    struct http_body body;
    struct pipe_pool *pipes;
    bool is_counted_as_stalled;
};

/* Takes over `body`. */
void relay_begin(struct relay *relay, struct wire *from, struct wire *to, struct http_body body,
                 struct pipe_pool *pipes);
void relay_free(struct relay *relay);

static inline bool relay_is_running(const struct relay *relay) {
    return relay->state == RELAY_AWAITS_SENDER || relay->state == RELAY_AWAITS_RECEIVER;
}

/* Moves what it can, and returns whether that was anything. When its turn is up, it schedules the
 * receiver's task. */
bool relay_pump(struct relay *relay);

#endif
