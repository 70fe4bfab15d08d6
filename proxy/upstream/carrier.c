#include "proxy/upstream/carrier.h"

static bool can_be_repeated(const struct http_head *request) {
    return http_method_is_idempotent(request->method) && request->framing == HTTP_NO_BODY;
}

/* Asks the socket, since a reset that came with the last response has raised no event since. */
static bool is_alive(struct uplink *uplink) {
    uplink->wire.stream.readable = true;
    return wire_is_quiet(&uplink->wire);
}

static struct uplink *take_pooled(struct fetch *fetch) {
    struct uplink *uplink;
    while ((uplink = pool_take(&fetch->upstream->pool, &fetch->order.route)) &&
           !can_be_repeated(fetch->order.request) && !is_alive(uplink))
        uplink_close(uplink);
    return uplink;
}

static struct uplink *take_pinned(struct fetch *fetch) {
    struct uplink **pinned = fetch->order.pinned;
    if (!pinned || !*pinned || !uplink_serves(*pinned, &fetch->order.route))
        return NULL;
    struct uplink *uplink = *pinned;
    *pinned = NULL;
    if (is_alive(uplink))
        return uplink;
    uplink_close(uplink);
    return NULL;
}

enum step carrier_find(struct fetch *fetch) {
    const struct route *route = &fetch->order.route;
    if (!fetch->dial && !fetch->is_retry &&
        ((fetch->uplink = take_pinned(fetch)) || (fetch->uplink = take_pooled(fetch))))
        return fetch_enter(fetch, FETCH_SEND);
    if (!fetch->dial && !(fetch->dial = dial_new(fetch->upstream, route, &fetch->task)))
        return fetch_fail_for_memory(fetch);
    if (dial_advance(fetch->dial, &fetch->uplink, &fetch->failure) == STEP_WAIT)
        return STEP_WAIT;
    dial_free(fetch->dial);
    fetch->dial = NULL;
    return fetch_enter(fetch, fetch->uplink ? FETCH_SEND : FETCH_DONE);
}

bool carrier_may_retry(const struct fetch *fetch) {
    return fetch->uplink->is_reused && !fetch->uplink->is_logged_in && !fetch->interim_count &&
           can_be_repeated(fetch->order.request);
}

enum step carrier_retry_or_fail(struct fetch *fetch) {
    if (fetch->interim_count || buffer_length(&fetch->uplink->wire.input))
        return fetch_fail(fetch, CAUSE_TRUNCATED);
    if (!carrier_may_retry(fetch))
        return fetch_fail(fetch, CAUSE_HUNG_UP);
    uplink_close(fetch->uplink);
    fetch->uplink = NULL;
    fetch->is_retry = true;
    timer_stop(&fetch->timer);
    return fetch_enter(fetch, FETCH_DIAL);
}

static bool left_connection_clean(const struct fetch *fetch) {
    /* An origin that expects no body with this method takes it for the next request. */
    const struct http_head *request = fetch->order.request;
    if (request->framing != HTTP_NO_BODY &&
        (http_method_is_safe(request->method) || request->method == HTTP_DELETE))
        return false;
    return !fetch->failure.cause && fetch->response && fetch->response->persistent &&
           fetch->response->status != 101 && fetch->upload.state == RELAY_DONE &&
           fetch->download.state == RELAY_DONE && http_body_ended(&fetch->body);
}

void carrier_give_back(struct fetch *fetch) {
    struct uplink *uplink = fetch->uplink, **pinned = fetch->order.pinned;
    fetch->uplink = NULL;
    if (!left_connection_clean(fetch) || (uplink->is_logged_in && !pinned)) {
        uplink_close(uplink);
    } else if (uplink->is_logged_in) {
        uplink_close(*pinned);
        uplink->wire.stream.task = NULL;
        wire_rest(&uplink->wire);
        *pinned = uplink;
    } else {
        pool_put(&fetch->upstream->pool, uplink);
    }
}
