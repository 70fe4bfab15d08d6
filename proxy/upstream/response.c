#include "proxy/upstream/response.h"

#include "proxy/upstream/carrier.h"
#include "proxy/upstream/upgrade.h"
#include "proxy/upstream/upload.h"

#define INTERIM_LIMIT 1000
#define REDIRECT_BODY_LIMIT (16 * KIB)

static enum step refuse_response(struct fetch *fetch, enum cause cause, const char *problem) {
    failure_describe(&fetch->failure, cause, "%s", problem);
    return fetch_enter(fetch, FETCH_DONE);
}

static struct address origin_address(const struct fetch *fetch) {
    return fetch->connection->parent_id ? route_evident_address(&fetch->order.route) : fetch->peer;
}

static enum step take_response(struct fetch *fetch) {
    const struct http_head *request = fetch->order.request, *response = fetch->response;
    if (response->status == 101 && !upgrade_was_offered(&fetch->order.route, response))
        return refuse_response(fetch, CAUSE_BAD_RESPONSE,
                               "it switches to a protocol not asked for");
    if (response->status == 407 && origin_connection_reader(fetch->connection, &fetch->order.route))
        return refuse_response(fetch, CAUSE_PARENT_LOGIN, "it answered 407");
    if (response->status == 407)
        return refuse_response(fetch, CAUSE_BAD_RESPONSE, "it asks for a login to the proxy");
    if (!http_body_begin(&fetch->body, response))
        return fetch_fail_for_memory(fetch);
    fetch->connection->is_logged_in |=
        response->status == 401 && http_authenticates_connection(response);
    cache_invalidate(fetch->upstream->cache, &fetch->order.route.url, request, response);
    timer_start(&fetch->timer, fetch_options(fetch)->transfer_timeout);

    struct cache_fetch *cache_fetch = fetch->order.cache_fetch;
    if (!cache_fetch)
        return fetch_enter(fetch, FETCH_HOLD);
    struct address origin = origin_address(fetch);
    fetch->verdict =
        cache_fetch_receive(cache_fetch, response, &origin, fetch->connection->is_logged_in);
    fetch->refusal = cache_fetch->refusal;
    fetch->fed_at = reactor_now(fetch->upstream->reactor);
    if (fetch->verdict == CACHE_FETCH_FEED)
        return fetch_enter(fetch, FETCH_FEED);
    return fetch_enter(fetch, fetch->verdict == CACHE_FETCH_PASS ? FETCH_HOLD : FETCH_DONE);
}

/* The route already leads to the target. The connection is kept if the redirect's body is here. */
static enum step follow_redirect(struct fetch *fetch, const struct address *from) {
    struct span unused;
    if (!http_body_begin(&fetch->body, fetch->response))
        return fetch_fail_for_memory(fetch);
    if (!http_body_ended(&fetch->body))
        wire_read_body(&fetch->connection->wire, &fetch->body, REDIRECT_BODY_LIMIT, &unused);
    if (fetch->order.cache_fetch)
        cache_fetch_redirect(fetch->order.cache_fetch, from, &fetch->order.route.url);
    carrier_give_back(fetch);
    relay_free(&fetch->upload);
    http_body_free(&fetch->body);
    http_head_release(fetch->response);
    fetch->response = NULL;
    fetch->is_retry = false;
    fetch->interim_count = fetch->failed_parents = 0;
    timer_stop(&fetch->timer);
    return fetch_enter(fetch, FETCH_DIAL);
}

static enum step take_final_head(struct fetch *fetch) {
    struct fetch_order *order = &fetch->order;
    struct address from = origin_address(fetch);
    enum redirect_outcome outcome = REDIRECT_FINAL;
    if (order->follows_redirects)
        outcome = redirect_take(&fetch->redirects, fetch->response, &order->route, &order->request,
                                &fetch->failure);
    if (outcome == REDIRECT_REFUSED)
        return fetch_enter(fetch, FETCH_DONE);
    return outcome == REDIRECT_FOLLOWED ? follow_redirect(fetch, &from) : take_response(fetch);
}

static enum step take_head(struct fetch *fetch) {
    struct http_head *head = fetch->parse.head;
    fetch->parse = (struct http_parse){0};
    if (head->status == 408 &&
        carrier_may_retry(fetch)) { /* the origin's goodbye to an idle connection */
        http_head_release(head);
        buffer_clear(&fetch->connection->wire.input);
        return carrier_retry_or_fail(fetch);
    }
    if (head->status >= 200 || head->status == 101) {
        fetch->response = head;
        enum step step = take_final_head(fetch);
        if (fetch->failure.cause) {
            http_head_release(fetch->response);
            fetch->response = NULL;
        }
        return step;
    }
    if (++fetch->interim_count > INTERIM_LIMIT) {
        http_head_release(head);
        return refuse_response(fetch, CAUSE_BAD_RESPONSE, "it has too many interim responses");
    }
    /* A client that has waited for leave to upload is timed from now. */
    if (fetch->interim_count == 1 && relay_is_running(&fetch->upload))
        timer_start(&fetch->timer, fetch_options(fetch)->transfer_timeout);
    fetch->interim = head;
    if (!fetch->order.driver)
        reactor_schedule(fetch->upstream->reactor, &fetch->task);
    return STEP_WAIT;
}

/* A fetch in the background is a GET, even if a HEAD set it off. */
static const struct http_head *request_as_sent(const struct fetch *fetch) {
    static const struct http_head get = {.method = HTTP_GET};
    return fetch->order.cache_fetch && fetch->order.cache_fetch->is_background
               ? &get
               : fetch->order.request;
}

enum step response_await_head(struct fetch *fetch) {
    if (!upload_pump(fetch))
        return fetch_enter(fetch, FETCH_DONE);
    enum http_verdict verdict;
    enum io outcome =
        wire_read_head(&fetch->connection->wire, &fetch->parse, request_as_sent(fetch), &verdict);
    if (outcome == IO_WAIT && carrier_watch_parent(fetch) == STEP_CONTINUE)
        return STEP_CONTINUE;
    if (outcome == IO_WAIT)
        return fetch->timer.expired ? fetch_fail(fetch, upload_whose_delay(fetch)) : STEP_WAIT;
    if (outcome != IO_DONE)
        return carrier_retry_or_fail(fetch);
    carrier_note_answer(fetch);
    if (verdict == HTTP_PARSED)
        return take_head(fetch);
    if (verdict == HTTP_NO_MEMORY)
        return fetch_fail_for_memory(fetch);
    return refuse_response(
        fetch, verdict == HTTP_HEAD_TOO_LARGE ? CAUSE_RESPONSE_TOO_LARGE : CAUSE_BAD_RESPONSE,
        fetch->parse.problem);
}
