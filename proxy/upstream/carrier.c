#include "proxy/upstream/carrier.h"

static bool can_be_repeated(const struct http_head *request) {
    return http_method_is_idempotent(request->method) && request->framing == HTTP_NO_BODY;
}

/* Asks the socket, since a reset that came with the last response has raised no event since. */
static bool is_alive(struct origin_connection *connection) {
    connection->wire.sock.readable = true;
    return wire_is_quiet(&connection->wire);
}

static struct origin_connection *take_pooled(struct fetch *fetch) {
    struct origin_connection *connection;
    while ((connection = pool_take(&fetch->upstream->pool, &fetch->order.route)) &&
           !can_be_repeated(fetch->order.request) && !is_alive(connection))
        origin_connection_close(connection);
    return connection;
}

static struct origin_connection *take_pinned(struct fetch *fetch) {
    struct origin_connection **pinned = fetch->order.pinned;
    if (!pinned || !*pinned || !origin_connection_serves(*pinned, &fetch->order.route))
        return NULL;
    struct origin_connection *connection = *pinned;
    *pinned = NULL;
    if (is_alive(connection))
        return connection;
    origin_connection_close(connection);
    return NULL;
}

enum step carrier_find(struct fetch *fetch) {
    const struct route *route = &fetch->order.route;
    if (!fetch->dial && !fetch->is_retry &&
        ((fetch->connection = take_pinned(fetch)) || (fetch->connection = take_pooled(fetch))))
        return fetch_enter(fetch, FETCH_SEND);
    if (!fetch->dial &&
        !(fetch->dial = dial_new(fetch->upstream, route, fetch->failed_parents, &fetch->task)))
        return fetch_fail_for_memory(fetch);
    if (dial_advance(fetch->dial, &fetch->connection, &fetch->failure) == STEP_WAIT)
        return STEP_WAIT;
    dial_free(fetch->dial);
    fetch->dial = NULL;
    return fetch_enter(fetch, fetch->connection ? FETCH_SEND : FETCH_DONE);
}

bool carrier_may_retry(const struct fetch *fetch) {
    return fetch->connection->is_reused && !fetch->connection->is_logged_in &&
           !fetch->interim_count && can_be_repeated(fetch->order.request);
}

static enum step dial_again(struct fetch *fetch) {
    origin_connection_close(fetch->connection);
    fetch->connection = NULL;
    fetch->is_retry = true;
    timer_stop(&fetch->timer);
    timer_stop(&fetch->parent_timer);
    return fetch_enter(fetch, FETCH_DIAL);
}

/* The place in the list of the parent that reads the request, or -1. */
static int parent_place(const struct fetch *fetch) {
    const struct parent *parent = origin_connection_reader(fetch->connection, &fetch->order.route);
    return parent ? (int)(parent - fetch_options(fetch)->parents.items) : -1;
}

static bool has_other_parent(const struct fetch *fetch, int place) {
    return route_choose_parent(&fetch->order.route, fetch->failed_parents | 1U << place, 0);
}

/* Returns whether the request can go to another. */
static bool give_up_on_parent(struct fetch *fetch, enum cause cause) {
    int place = parent_place(fetch);
    if (place < 0)
        return false;
    route_shun_parent(&fetch_options(fetch)->parents.items[place],
                      &(struct failure){.cause = cause}, reactor_now(fetch->upstream->reactor));
    bool can_go_on = has_other_parent(fetch, place) && can_be_repeated(fetch->order.request);
    fetch->failed_parents |= can_go_on ? 1U << place : 0;
    return can_go_on;
}

enum step carrier_retry_or_fail(struct fetch *fetch) {
    if (fetch->interim_count || buffer_length(&fetch->connection->wire.input))
        return fetch_fail(fetch, CAUSE_TRUNCATED);
    bool goes_on = fetch->connection->is_reused ? carrier_may_retry(fetch)
                                                : give_up_on_parent(fetch, CAUSE_HUNG_UP);
    return goes_on ? dial_again(fetch) : fetch_fail(fetch, CAUSE_HUNG_UP);
}

void carrier_note_answer(struct fetch *fetch) {
    int place = parent_place(fetch);
    if (place >= 0)
        fetch->upstream->parent_heard_at[place] = reactor_now(fetch->upstream->reactor);
    timer_stop(&fetch->parent_timer);
}

/* A silent parent looks like a slow origin behind it, unless it is answering other requests. */
enum step carrier_watch_parent(struct fetch *fetch) {
    int place = parent_place(fetch);
    if (place < 0 || !has_other_parent(fetch, place) || fetch->interim_count ||
        fetch->upload.state == RELAY_AWAITS_SENDER || buffer_length(&fetch->connection->wire.input))
        return STEP_WAIT;
    int64_t patience = fetch_options(fetch)->connect_timeout;
    bool is_silent = fetch->parent_timer.expired ||
                     (fetch->timer.expired && timer_is_running(&fetch->parent_timer));
    if (is_silent && fetch->upstream->parent_heard_at[place] <= fetch->parent_asked_at &&
        give_up_on_parent(fetch, CAUSE_RESPONSE_TIMEOUT))
        return dial_again(fetch);
    if (is_silent)
        timer_stop(&fetch->parent_timer);
    if (!fetch->parent_asked_at) {
        fetch->parent_asked_at = reactor_now(fetch->upstream->reactor);
        timer_start(&fetch->parent_timer, patience);
    }
    return STEP_WAIT;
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
    struct origin_connection *connection = fetch->connection, **pinned = fetch->order.pinned;
    fetch->connection = NULL;
    if (!left_connection_clean(fetch) || (connection->is_logged_in && !pinned)) {
        origin_connection_close(connection);
    } else if (connection->is_logged_in) {
        origin_connection_close(*pinned);
        connection->wire.sock.task = NULL;
        wire_rest(&connection->wire);
        *pinned = connection;
    } else {
        pool_put(&fetch->upstream->pool, connection);
    }
}
