#include "proxy/tunnel/tunnel.h"

#include <stdlib.h>

#include "proxy/stream/relay.h"
#include "proxy/upstream/dial.h"

/* While Larder stops, a tunnel is idle after this much silence. If its client spoke last, an answer
 * may be on its way. */
#define DRAIN_SILENCE SECOND
#define DRAIN_SILENCE_AFTER_CLIENT (3 * SECOND)

enum tunnel_stage { TUNNEL_DIAL, TUNNEL_RELAY };

struct direction {
    struct relay relay;
    bool is_shut;
    int64_t moved_at;
};

struct tunnel {
    enum tunnel_stage stage;
    struct upstream *upstream;
    struct tunnel_params params;
    struct route route;
    struct dial *dial;
    struct timer timer;
    struct direction up, down;
    bool is_draining;
};

static void begin_relaying(struct tunnel *tunnel) {
    struct downstream *client = tunnel->params.client;
    struct upstream_stream *origin = tunnel->params.origin;
    struct pipe_pool *pipes = &tunnel->upstream->pipes;
    client->ops->open_tunnel(client);
    origin->ops->open_tunnel(origin);
    origin->ops->set_task(origin, client->task);
    relay_begin(&tunnel->up.relay, client->request_body, origin->request_body, pipes, client->task);
    relay_begin(&tunnel->down.relay, origin->response_body, client->response_body, pipes,
                client->task);
    tunnel->down.moved_at = reactor_now(tunnel->upstream->reactor);
    timer_start(&tunnel->timer, tunnel->params.idle_timeout);
    tunnel->stage = TUNNEL_RELAY;
}

static enum tunnel_outcome dial(struct tunnel *tunnel, struct failure *failure) {
    if (!tunnel->dial &&
        !(tunnel->dial = dial_new(tunnel->upstream, &tunnel->route, 0, tunnel->timer.task))) {
        failure_out_of_memory(failure);
        return TUNNEL_ENDED;
    }
    if (dial_advance(tunnel->dial, &tunnel->params.origin, failure) == STEP_WAIT)
        return TUNNEL_WAITS;
    dial_free(tunnel->dial);
    tunnel->dial = NULL;
    if (!tunnel->params.origin)
        return TUNNEL_ENDED;
    begin_relaying(tunnel);
    return TUNNEL_OPENED;
}

/* However a direction ends, its receiver is told in good order, for a reset could destroy bytes
 * that it has not read yet. */
static void pump(struct tunnel *tunnel, struct direction *direction) {
    if (relay_pump(&direction->relay)) {
        direction->moved_at = reactor_now(tunnel->upstream->reactor);
        timer_start(&tunnel->timer, tunnel->params.idle_timeout);
    }
    if (relay_is_running(&direction->relay) || direction->is_shut)
        return;
    struct body_sink *to = direction->relay.to;
    to->ops->finish(to);
    direction->is_shut = body_flush(to) != IO_WAIT;
}

/* A sender that was reset will not be listening either. One that has shut its side is no longer
 * read, so it must be asked. */
static bool is_over(const struct direction *one, const struct direction *other) {
    return one->is_shut && (other->is_shut || one->relay.state == RELAY_CUT_SHORT ||
                            one->relay.from->ops->has_lost_sender(one->relay.from));
}

static enum tunnel_outcome end_if_idle(struct tunnel *tunnel) {
    const struct direction *up = &tunnel->up, *down = &tunnel->down;
    if (up->relay.state == RELAY_AWAITS_RECEIVER || down->relay.state == RELAY_AWAITS_RECEIVER)
        return TUNNEL_WAITS;
    int64_t idle_at = up->moved_at > down->moved_at ? up->moved_at + DRAIN_SILENCE_AFTER_CLIENT
                                                    : down->moved_at + DRAIN_SILENCE;
    int64_t left = idle_at - reactor_now(tunnel->upstream->reactor);
    if (left <= 0)
        return TUNNEL_ENDED;
    timer_start(&tunnel->timer, left);
    return TUNNEL_WAITS;
}

static enum tunnel_outcome relay(struct tunnel *tunnel, struct failure *failure) {
    pump(tunnel, &tunnel->down);
    pump(tunnel, &tunnel->up);
    if (tunnel->down.moved_at == reactor_now(tunnel->upstream->reactor))
        parent_activity_note(tunnel->upstream->parent_activity, tunnel->params.origin->parent_id,
                             tunnel->down.moved_at);
    if (is_over(&tunnel->up, &tunnel->down) || is_over(&tunnel->down, &tunnel->up))
        return TUNNEL_ENDED;
    if (tunnel->is_draining)
        return end_if_idle(tunnel);
    if (!tunnel->timer.expired)
        return TUNNEL_WAITS;
    failure_set(failure, CAUSE_TRANSFER_TIMEOUT);
    return TUNNEL_ENDED;
}

enum tunnel_outcome tunnel_advance(struct tunnel *tunnel, struct failure *failure) {
    return tunnel->stage == TUNNEL_DIAL ? dial(tunnel, failure) : relay(tunnel, failure);
}

void tunnel_drain(struct tunnel *tunnel) {
    tunnel->is_draining = true;
}

struct address tunnel_peer(const struct tunnel *tunnel) {
    return tunnel->params.origin->peer;
}

struct tunnel *tunnel_new(struct upstream *upstream, const struct tunnel_params *params) {
    struct tunnel *tunnel = malloc(sizeof *tunnel);
    if (!tunnel) {
        upstream_stream_close(params->origin);
        return NULL;
    }
    *tunnel = (struct tunnel){.upstream = upstream, .params = *params, .route = *params->route};
    timer_init(&tunnel->timer, upstream->reactor, params->client->task);
    if (params->origin)
        begin_relaying(tunnel);
    return tunnel;
}

void tunnel_free(struct tunnel *tunnel) {
    if (!tunnel)
        return;
    timer_stop(&tunnel->timer);
    relay_free(&tunnel->up.relay);
    relay_free(&tunnel->down.relay);
    dial_free(tunnel->dial);
    upstream_stream_close(tunnel->params.origin);
    free(tunnel);
}
