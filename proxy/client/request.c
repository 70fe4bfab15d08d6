#include "proxy/client/request.h"

#include "proxy/client/answer.h"
#include "proxy/client/intake.h"
#include "proxy/client/interception.h"
#include "proxy/client/login.h"
#include "proxy/client/reply.h"
#include "proxy/client/spares.h"
#include "proxy/client/tally.h"

/* A client that has shut its side may have left, or may still be listening. Only a write can tell,
 * so it is given this long for there to be something to write. */
#define HANG_UP_PATIENCE (5 * SECOND)

static enum step run_errand(struct request *request) {
    struct local_request *local = &request->local;
    const struct desk *desk = request->desk;
    if (!local->status && (local->resume ? local->resume(local)
                                         : desk->serve(desk->serve_context, local)) == STEP_WAIT)
        return STEP_WAIT;
    if (local->fields.failed || local->body.failed)
        return request_fail_for_memory(request);
    reply_with_errand(request);
    request->reply.closes |= request->head->method == HTTP_CONNECT;
    bool goes_on = local->is_stream && request->head->method != HTTP_HEAD;
    return request_enter(request, goes_on ? REQUEST_STREAM : REQUEST_FLUSH);
}

static enum step run_stream(struct request *request) {
    struct local_request *local = &request->local;
    struct wire *wire = request->wire;
    if (wire->sock.peer_has_shut)
        return request_fail(request, CAUSE_CLIENT_GONE);
    request_take_options(request); /* it may last for months */
    local->options = request->options;
    uint64_t sent = wire->sent;
    enum io outcome = wire_flush(wire);
    if (outcome == IO_DONE) {
        timer_stop(&request->timer);
        bool is_over = !buffer_length(&local->body) && local->resume(local) == STEP_DONE;
        if (local->body.failed)
            return request_fail_for_memory(request);
        if (!is_over && !buffer_length(&local->body))
            return STEP_WAIT;
        outcome = wire_send_all(wire, buffer_span(&local->body), is_over);
        buffer_clear(&local->body);
        if (is_over)
            return request_enter(request, REQUEST_FLUSH);
        reactor_schedule(request->desk->reactor, local->wake);
    }
    return outcome == IO_FAILED ? request_fail(request, CAUSE_CLIENT_GONE)
                                : request_await_client(request, wire->sent != sent);
}

static enum step begin_tunnel(struct request *request) {
    tally_kind(request, KIND_PROXIED);
    if (request->options->policy.offline) {
        failure_describe(&request->failure, CAUSE_NOT_CACHED, "Larder is offline");
        return request_enter(request, REQUEST_FAIL);
    }
    struct tunnel_order order = {request_route(request), request->wire,
                                 request->options->tunnel_timeout, NULL};
    request->tunnel = tunnel_new(request->desk->upstream, &order);
    return request->tunnel ? STEP_CONTINUE : request_fail_for_memory(request);
}

static void open_tunnel(struct request *request) {
    struct route route = request_route(request);
    request->peer = tunnel_peer(request->tunnel);
    request->peer_is_parent = route_has_parent(&route);
    if (!request->interception) /* which has answered already */
        reply_tunnel_open(request);
    interception_free(request->interception);
    request->interception = NULL;
    tally_reply(request);
    request_drop_options(request);
}

static enum step run_tunnel(struct request *request) {
    if (!request->tunnel)
        return begin_tunnel(request);
    if (request->desk->is_draining)
        tunnel_drain(request->tunnel);
    switch (tunnel_advance(request->tunnel, &request->failure)) {
    case TUNNEL_OPENED:
        open_tunnel(request);
        return STEP_CONTINUE;
    case TUNNEL_WAITS:
        return STEP_WAIT;
    case TUNNEL_ENDED:
        break;
    }
    if (!request->options)
        request_take_options(request);
    return request->failure.cause ? request_enter(request, REQUEST_FAIL) : STEP_DONE;
}

static bool client_has_failed(const struct request *request) {
    enum cause cause = request->failure.cause;
    return cause == CAUSE_CLIENT_GONE || cause == CAUSE_CLIENT_STALLED;
}

/* After the head it is too late for a page. The client gets what there is, and no end to it. */
static enum step fail(struct request *request) {
    fetch_release(request->fetch);
    request->fetch = NULL;
    if (request->failure.cause == CAUSE_NO_CLOSE_NOTIFY && request->reply.mirrors_close) {
        request->failure.cause = CAUSE_NONE;
        request->wire->sock.is_spoiled = true;
        return request_enter(request, REQUEST_FLUSH);
    }
    if (request->reply.status || client_has_failed(request)) {
        bool has_tried = request->is_cut_short;
        if (!has_tried)
            tally_cut(request);
        request->is_cut_short = request->reply.closes = true;
        return has_tried || client_has_failed(request) ? STEP_DONE
                                                       : request_enter(request, REQUEST_FLUSH);
    }
    request->provenance = FROM_LARDER;
    reply_with_failure(request);
    tally_reply(request);
    return request_enter(request, REQUEST_FLUSH);
}

static enum step flush(struct request *request) {
    uint64_t sent = request->wire->sent;
    enum io outcome = wire_flush(request->wire);
    if (outcome == IO_WAIT)
        return request_await_client(request, request->wire->sent != sent);
    return outcome == IO_DONE ? STEP_DONE : request_fail(request, CAUSE_CLIENT_GONE);
}

static const struct {
    const char *name;
    enum step (*run)(struct request *request);
} stages[] = {
    [REQUEST_READ_HEAD] = {"read-head", intake_read_head},
    [REQUEST_AUTHORIZE] = {"authorize", intake_authorize},
    [REQUEST_LOG_IN] = {"log-in", intake_log_in},
    [REQUEST_ERRAND] = {"errand", run_errand},
    [REQUEST_STREAM] = {"errand", run_stream},
    [REQUEST_LOOKUP] = {"lookup", answer_look_up},
    [REQUEST_RECHECK] = {"recheck", answer_recheck},
    [REQUEST_HOLD_BACK] = {"lookup", answer_hold_back},
    [REQUEST_AWAIT_FETCH] = {"await-fetch", answer_await_fetch},
    [REQUEST_FALL_BACK] = {"lookup", answer_fall_back},
    [REQUEST_PREPARE] = {"deliver", answer_prepare},
    [REQUEST_DELIVER] = {"deliver", answer_deliver},
    [REQUEST_RELAY] = {"deliver", answer_relay},
    [REQUEST_INTERCEPT] = {"intercept", interception_run},
    [REQUEST_TUNNEL] = {"tunnel", run_tunnel},
    [REQUEST_FAIL] = {"fail", fail},
    [REQUEST_FLUSH] = {"deliver", flush},
};

/* For a request that waits for something other than its client, and so would not notice. */
static bool client_has_left(struct request *request) {
    const struct sock *sock = &request->wire->sock;
    if (!request->head || !request->options || request->stage == REQUEST_INTERCEPT ||
        (request->stage == REQUEST_RELAY && !request->is_read_whole))
        return false;
    if (sock->readable && !sock->is_drained && sock_error(sock))
        return true;
    if (!sock->peer_has_shut || !request->is_read_whole || request->stage == REQUEST_TUNNEL)
        return false;
    if (!sock->writable || request->wire->sent != request->sent_counted ||
        !(request->hang_up_timer.expired || timer_is_running(&request->hang_up_timer)))
        timer_start(&request->hang_up_timer, HANG_UP_PATIENCE);
    return request->hang_up_timer.expired;
}

static struct request *begin(struct connection *connection) {
    struct desk *desk = connection->desk;
    struct request *request = spares_take(&desk->spares, &connection->wire);
    if (!request)
        return NULL;
    request->connection = connection;
    request->desk = desk;
    request->wire = &connection->wire;
    request_take_options(request);
    stopwatch_start(&request->stopwatch, reactor_now_in_microseconds(desk->reactor),
                    access_log_shows_stages(&desk->log));
    request->sent_before = request->sent_counted = connection->wire.sent;
    timer_init(&request->timer, desk->reactor, &connection->task);
    timer_init(&request->hang_up_timer, desk->reactor, &connection->task);
    return request;
}

static void end(struct request *request) {
    stopwatch_lap(&request->stopwatch, stages[request->stage].name);
    tally_end(request);
    timer_stop(&request->timer);
    timer_stop(&request->hang_up_timer);
    if (request->local.finish)
        request->local.finish(&request->local);
    buffer_free(&request->local.fields);
    buffer_free(&request->local.body);
    login_free(request->login);
    interception_free(request->interception);
    tunnel_free(request->tunnel);
    delivery_free(&request->delivery);
    lookup_close(&request->lookup);
    fetch_release(request->fetch);
    http_head_release(request->fetched);
    http_head_release(request->head);
    config_ref_release(request->config);
    request->connection->request = NULL;
    spares_keep(&request->desk->spares, request);
}

enum sequel { SEQUEL_NONE, SEQUEL_NEXT_REQUEST, SEQUEL_LINGER, SEQUEL_CLOSE, SEQUEL_RESET };

static enum sequel sequel_of(const struct request *request) {
    if (request->is_cut_short && request->reply.ends_by_closing)
        return SEQUEL_RESET;
    if (request->stage == REQUEST_READ_HEAD)
        return request->reply.closes || request->desk->is_draining ? SEQUEL_CLOSE : SEQUEL_NONE;
    if (client_has_failed(request))
        return SEQUEL_CLOSE;
    if (!request->reply.closes && !request->desk->is_draining)
        return SEQUEL_NEXT_REQUEST;
    /* A client that asked for the close, and has been read to the end, will send nothing more. */
    bool is_silent = request->is_read_whole && !request->head->persistent && !request->tunnel &&
                     request->head->method != HTTP_CONNECT &&
                     !buffer_length(&request->wire->input) && request->wire->sock.is_drained;
    return is_silent ? SEQUEL_CLOSE : SEQUEL_LINGER;
}

static void conclude(struct connection *connection, enum sequel sequel) {
    end(connection->request);
    if (sequel == SEQUEL_RESET)
        sock_spoil(&connection->wire.sock);
    if (sequel == SEQUEL_NEXT_REQUEST)
        connection_await_request(connection);
    else if (sequel == SEQUEL_LINGER)
        connection_linger(connection);
    else if (sequel != SEQUEL_NONE)
        connection_close(connection);
}

void request_run(struct connection *connection) {
    if (!connection->request && !(connection->request = begin(connection))) {
        connection_close(connection);
        return;
    }
    struct request *request = connection->request;
    enum step step = STEP_CONTINUE;
    while (step == STEP_CONTINUE) {
        const char *name = stages[request->stage].name;
        reactor_note_stage(request->desk->reactor, name);
        step = stages[request->stage].run(request);
        if (step == STEP_WAIT && client_has_left(request))
            step = request_fail(request, CAUSE_CLIENT_GONE);
        failure_locate(&request->failure, name);
        if (request->stopwatch.takes_laps && stages[request->stage].name != name)
            stopwatch_lap(&request->stopwatch, name);
    }
    if (step == STEP_DONE) {
        conclude(connection, sequel_of(request));
        return;
    }
    tally_bytes(request);
}

void request_abort(struct connection *connection) {
    struct request *request = connection->request;
    request->is_cut_short = true;
    conclude(connection, request->reply.ends_by_closing ? SEQUEL_RESET : SEQUEL_CLOSE);
}
