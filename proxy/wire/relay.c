#include "proxy/wire/relay.h"

#define SPLICE_THRESHOLD (16 * KIB)
#define MOVES_PER_TURN 16
/* What a receiver does not take stays in memory, so with this many stalled, reads are small. */
#define CROWD 32
#define CROWDED_READ_SIZE ((size_t)8000)

void relay_begin(struct relay *relay, struct wire *from, struct wire *to, struct http_body body,
                 struct pipe_pool *pipes) {
    *relay = (struct relay){RELAY_AWAITS_SENDER, from, to, body, pipes, false};
}

static void count_as_stalled(struct relay *relay, bool is_stalled) {
    if (is_stalled && !relay->is_counted_as_stalled)
        relay->pipes->stalled_users++;
    else if (!is_stalled && relay->is_counted_as_stalled)
        relay->pipes->stalled_users--;
    relay->is_counted_as_stalled = is_stalled;
}

void relay_free(struct relay *relay) {
    count_as_stalled(relay, false);
    http_body_free(&relay->body);
}

/* Each function below that returns a bool says whether to go on, and if not, has set the state. */

static bool stop(struct relay *relay, enum relay_state state) {
    relay->state = state;
    return false;
}

static bool after_sending(struct relay *relay, enum io outcome) {
    return outcome == IO_DONE ||
           stop(relay, outcome == IO_WAIT ? RELAY_AWAITS_RECEIVER : RELAY_RECEIVER_GONE);
}

static bool flush_and_stop(struct relay *relay, enum relay_state state) {
    return after_sending(relay, wire_flush(relay->to)) && stop(relay, state);
}

static bool copy(struct relay *relay) {
    struct span content;
    size_t limit = relay->pipes->stalled_users < CROWD ? WIRE_READ_SIZE : CROWDED_READ_SIZE;
    switch (wire_read_body(relay->from, &relay->body, limit, &content)) {
    case WIRE_CONTENT:
        return after_sending(relay,
                             wire_send_all(relay->to, content, http_body_ended(&relay->body)));
    case WIRE_STARVED:
        return flush_and_stop(relay, RELAY_AWAITS_SENDER);
    case WIRE_CUT_SHORT:
        return stop(relay, RELAY_CUT_SHORT);
    case WIRE_MALFORMED:
        break;
    }
    return stop(relay, RELAY_MALFORMED);
}

static bool splice_through(struct relay *relay, struct pipe *pipe) {
    enum io outcome = pipe_fill(pipe, &relay->from->sock, http_body_plain_bytes(&relay->body));
    relay->to->pipe = pipe;
    /* splice stops for good at TCP's urgent mark, which a read steps over. */
    if (outcome != IO_DONE && outcome != IO_FAILED && sockatmark(relay->from->sock.fd) == 1) {
        relay->from->sock.readable = true;
        return after_sending(relay, wire_flush(relay->to)) && copy(relay);
    }
    if (outcome == IO_DONE)
        http_body_skip(&relay->body, pipe->length);
    else if (outcome == IO_WAIT)
        return flush_and_stop(relay, RELAY_AWAITS_SENDER);
    else if (outcome == IO_FAILED || !http_body_close(&relay->body))
        return stop(relay, RELAY_CUT_SHORT);
    return after_sending(relay, wire_flush(relay->to));
}

static bool may_splice(const struct relay *relay) {
    return http_body_plain_bytes(&relay->body) >= SPLICE_THRESHOLD && relay->from->sock.readable &&
           !buffer_length(&relay->from->input) && !relay->to->is_chunking &&
           sock_is_plain(&relay->from->sock) && sock_is_plain(&relay->to->sock);
}

static bool move(struct relay *relay) {
    if (relay->to->is_backed_up && !after_sending(relay, wire_flush(relay->to)))
        return false;
    if (http_body_ended(&relay->body)) {
        wire_end_body(relay->to);
        return flush_and_stop(relay, RELAY_DONE);
    }
    struct pipe *pipe = may_splice(relay) ? pipe_take(relay->pipes) : NULL;
    return pipe ? splice_through(relay, pipe) : copy(relay);
}

bool relay_pump(struct relay *relay) {
    if (!relay_is_running(relay))
        return false;
    struct wire *to = relay->to;
    uint64_t sent = to->sent;
    unsigned moves = 0;
    while (move(relay)) {
        if (++moves == MOVES_PER_TURN) {
            reactor_schedule(to->sock.reactor, to->sock.task);
            break;
        }
    }
    if (!buffer_length(&relay->from->input))
        buffer_free(&relay->from->input);
    count_as_stalled(relay, relay->state == RELAY_AWAITS_RECEIVER);
    return to->sent != sent;
}
