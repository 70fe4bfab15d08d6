#include "proxy/upstream/fetch.h"

#include <stdlib.h>

#include "cache/feed.h"
#include "proxy/upstream/forward.h"

#define INTERIM_LIMIT 1000
#define REDIRECT_BODY_LIMIT (16 * KIB)
#define READS_PER_TURN 8
#define STALL_CHECK_INTERVAL SECOND
/* A fetch in the background never had a reader to lose, so a short setting is not meant for it. */
#define LEAST_BACKGROUND_TIME (5 * MINUTE)

static enum step enter(struct fetch *fetch, enum fetch_stage stage) {
    fetch->stage = stage;
    return STEP_CONTINUE;
}

static enum step fail(struct fetch *fetch, enum cause cause) {
    failure_set(&fetch->failure, cause);
    return enter(fetch, FETCH_DONE);
}

static enum step fail_for_memory(struct fetch *fetch) {
    failure_out_of_memory(&fetch->failure);
    return enter(fetch, FETCH_DONE);
}

static const struct upstream_options *options_of(const struct fetch *fetch) {
    return fetch->order.route.options;
}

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

static enum step dial(struct fetch *fetch) {
    const struct route *route = &fetch->order.route;
    if (!fetch->dial && !fetch->is_retry &&
        ((fetch->uplink = take_pinned(fetch)) || (fetch->uplink = take_pooled(fetch))))
        return enter(fetch, FETCH_SEND);
    if (!fetch->dial && !(fetch->dial = dial_new(fetch->upstream, route, &fetch->task)))
        return fail_for_memory(fetch);
    if (dial_advance(fetch->dial, &fetch->uplink, &fetch->failure) == STEP_WAIT)
        return STEP_WAIT;
    dial_free(fetch->dial);
    fetch->dial = NULL;
    return enter(fetch, fetch->uplink ? FETCH_SEND : FETCH_DONE);
}

/* The head goes with the first of the body, and the rest follows while the response is read. */
static enum step send_request(struct fetch *fetch) {
    const struct http_head *request = fetch->order.request;
    struct uplink *uplink = fetch->uplink;
    fetch->peer = uplink->peer;
    uplink->wire.stream.task = &fetch->task;
    uplink->is_logged_in |= http_authenticates_connection(request);
    forward_write_head(&uplink->wire.output, request, &fetch->order.route,
                       uplink_reader(uplink, &fetch->order.route), fetch->order.claim);
    uplink->wire.is_chunking = request->framing == HTTP_CHUNKED;
    struct http_body body;
    if (uplink->wire.output.failed || !http_body_begin(&body, request))
        return fail_for_memory(fetch);
    relay_begin(&fetch->upload,
                request->framing == HTTP_NO_BODY ? &uplink->wire : fetch->order.client,
                &uplink->wire, body, &fetch->upstream->pipes);
    fetch->was_sent = true;
    timer_start(&fetch->timer, options_of(fetch)->response_timeout);
    return enter(fetch, FETCH_AWAIT_HEAD);
}

/* A client that was never told to continue is not the one that is late. */
static bool awaits_client(const struct fetch *fetch) {
    bool awaits_leave = http_has(fetch->order.request, HTTP_EXPECT) && !fetch->interim_count;
    return fetch->upload.state == RELAY_AWAITS_SENDER && !awaits_leave;
}

/* Once the origin has answered, the two may converse at any pace. */
static bool upload_keeps_pace(struct fetch *fetch, uint64_t bytes) {
    const struct upstream_options *options = options_of(fetch);
    /* One that sends without waiting for leave is timed like any other. */
    bool is_awaited = fetch->upload.state == RELAY_AWAITS_SENDER && (bytes || awaits_client(fetch));
    return fetch->response || !relay_is_running(&fetch->upload) ||
           pace_keep(&fetch->upload_pace, reactor_now(fetch->upstream->reactor), bytes, is_awaited,
                     options->min_upload_rate, options->transfer_timeout);
}

/* False if the client has failed. An origin that stops listening may still be answering. */
static bool pump_upload(struct fetch *fetch) {
    const struct upstream_options *options = options_of(fetch);
    struct relay *upload = &fetch->upload;
    uint64_t sent = fetch->uplink->wire.sent;
    if (relay_pump(upload))
        timer_start(&fetch->timer, fetch->response || relay_is_running(upload)
                                       ? options->transfer_timeout
                                       : options->response_timeout);
    fetch->has_all_of_request = http_body_ended(&upload->body);
    if (upload->state == RELAY_MALFORMED)
        failure_describe(&fetch->failure, CAUSE_BAD_REQUEST, "its chunked body is malformed");
    else if (upload->state == RELAY_CUT_SHORT)
        failure_describe(&fetch->failure, CAUSE_BAD_REQUEST, "its body broke off");
    else if (!upload_keeps_pace(fetch, fetch->uplink->wire.sent - sent))
        failure_describe(&fetch->failure, CAUSE_REQUEST_TIMEOUT,
                         "its body came more slowly than min-upload-rate");
    return !fetch->failure.cause;
}

static bool may_retry(const struct fetch *fetch) {
    return fetch->uplink->is_reused && !fetch->uplink->is_logged_in && !fetch->interim_count &&
           can_be_repeated(fetch->order.request);
}

/* The origin may have closed an idle connection just as the request was written to it. */
static enum step retry_or_fail(struct fetch *fetch) {
    if (fetch->interim_count || buffer_length(&fetch->uplink->wire.input))
        return fail(fetch, CAUSE_TRUNCATED);
    if (!may_retry(fetch))
        return fail(fetch, CAUSE_HUNG_UP);
    uplink_close(fetch->uplink);
    fetch->uplink = NULL;
    fetch->is_retry = true;
    timer_stop(&fetch->timer);
    return enter(fetch, FETCH_DIAL);
}

static enum step refuse_response(struct fetch *fetch, enum cause cause, const char *problem) {
    failure_describe(&fetch->failure, cause, "%s", problem);
    return enter(fetch, FETCH_DONE);
}

static void fetch_whole_object(struct fetch *fetch) {
    const struct claim *ranged = fetch->order.claim;
    struct fetch_order order = {.route = fetch->order.route,
                                .lease = fetch->order.lease,
                                .request = ranged->request,
                                .claim = claim_whole(ranged),
                                .follows_redirects = fetch->order.follows_redirects};
    order.route.url = ranged->url;
    order.route.request = ranged->request;
    if (order.claim)
        fetch_start(fetch->upstream, &order);
}

static struct address origin_address(const struct fetch *fetch) {
    return fetch->uplink->parent_id ? route_evident_address(&fetch->order.route) : fetch->peer;
}

static enum step take_response(struct fetch *fetch) {
    const struct http_head *request = fetch->order.request, *response = fetch->response;
    if (response->status == 101 &&
        !(http_offers_websocket(request) && http_lists(response, HTTP_UPGRADE, SPAN("websocket"))))
        return refuse_response(fetch, CAUSE_BAD_RESPONSE,
                               "it switches to a protocol not asked for");
    if (response->status == 407 && uplink_reader(fetch->uplink, &fetch->order.route))
        return refuse_response(fetch, CAUSE_PARENT_LOGIN, "it answered 407");
    if (response->status == 407)
        return refuse_response(fetch, CAUSE_BAD_RESPONSE, "it asks for a login to the proxy");
    if (!http_body_begin(&fetch->body, response))
        return fail_for_memory(fetch);
    fetch->uplink->is_logged_in |=
        response->status == 401 && http_authenticates_connection(response);
    cache_invalidate(fetch->upstream->cache, &fetch->order.route.url, request, response);
    timer_start(&fetch->timer, options_of(fetch)->transfer_timeout);

    struct claim *claim = fetch->order.claim;
    if (!claim)
        return enter(fetch, FETCH_HOLD);
    struct address origin = origin_address(fetch);
    fetch->verdict = claim_receive(claim, response, &origin, fetch->uplink->is_logged_in);
    fetch->refusal = claim->refusal;
    fetch->fed_at = reactor_now(fetch->upstream->reactor);
    if (claim->wants_whole)
        fetch_whole_object(fetch);
    if (fetch->verdict == CLAIM_FEED)
        return enter(fetch, FETCH_FEED);
    return enter(fetch, fetch->verdict == CLAIM_PASS ? FETCH_HOLD : FETCH_DONE);
}

static void give_back_uplink(struct fetch *fetch);

/* The route already leads to the target. The connection is kept if the redirect's body is here. */
static enum step follow_redirect(struct fetch *fetch, const struct address *from) {
    struct span unused;
    if (!http_body_begin(&fetch->body, fetch->response))
        return fail_for_memory(fetch);
    if (!http_body_ended(&fetch->body))
        wire_read_body(&fetch->uplink->wire, &fetch->body, REDIRECT_BODY_LIMIT, &unused);
    if (fetch->order.claim)
        claim_redirect(fetch->order.claim, from, &fetch->order.route.url);
    give_back_uplink(fetch);
    relay_free(&fetch->upload);
    http_body_free(&fetch->body);
    http_head_release(fetch->response);
    fetch->response = NULL;
    fetch->is_retry = false;
    fetch->interim_count = 0;
    timer_stop(&fetch->timer);
    return enter(fetch, FETCH_DIAL);
}

static enum step take_final_head(struct fetch *fetch) {
    struct fetch_order *order = &fetch->order;
    struct address from = origin_address(fetch);
    enum redirect_outcome outcome = REDIRECT_FINAL;
    if (order->follows_redirects)
        outcome = redirect_take(&fetch->redirects, fetch->response, &order->route, &order->request,
                                &fetch->failure);
    if (outcome == REDIRECT_REFUSED)
        return enter(fetch, FETCH_DONE);
    return outcome == REDIRECT_FOLLOWED ? follow_redirect(fetch, &from) : take_response(fetch);
}

static enum step take_head(struct fetch *fetch) {
    struct http_head *head = fetch->parse.head;
    fetch->parse = (struct http_parse){0};
    if (head->status == 408 && may_retry(fetch)) { /* the origin's goodbye to an idle connection */
        http_head_release(head);
        buffer_clear(&fetch->uplink->wire.input);
        return retry_or_fail(fetch);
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
    fetch->interim = head;
    if (!fetch->order.driver)
        reactor_schedule(fetch->upstream->reactor, &fetch->task);
    return STEP_WAIT;
}

static enum cause whose_delay(const struct fetch *fetch) {
    return awaits_client(fetch) ? CAUSE_REQUEST_TIMEOUT : CAUSE_RESPONSE_TIMEOUT;
}

/* A fetch in the background is a GET, even if a HEAD set it off. */
static const struct http_head *request_as_sent(const struct fetch *fetch) {
    static const struct http_head get = {.method = HTTP_GET};
    return fetch->order.claim && fetch->order.claim->is_background ? &get : fetch->order.request;
}

static enum step await_head(struct fetch *fetch) {
    if (!pump_upload(fetch))
        return enter(fetch, FETCH_DONE);
    enum http_verdict verdict;
    enum io outcome =
        wire_read_head(&fetch->uplink->wire, &fetch->parse, request_as_sent(fetch), &verdict);
    if (outcome == IO_WAIT)
        return fetch->timer.expired ? fail(fetch, whose_delay(fetch)) : STEP_WAIT;
    if (outcome != IO_DONE)
        return retry_or_fail(fetch);
    if (verdict == HTTP_PARSED)
        return take_head(fetch);
    if (verdict == HTTP_NO_MEMORY)
        return fail_for_memory(fetch);
    return refuse_response(
        fetch, verdict == HTTP_HEAD_TOO_LARGE ? CAUSE_RESPONSE_TOO_LARGE : CAUSE_BAD_RESPONSE,
        fetch->parse.problem);
}

static enum step hold(struct fetch *fetch) {
    return fetch->order.driver ? STEP_WAIT : enter(fetch, FETCH_DONE);
}

static enum step relay(struct fetch *fetch) {
    if (relay_pump(&fetch->download))
        timer_start(&fetch->timer, options_of(fetch)->transfer_timeout);
    /* A client that is refused may well stop sending, and should still hear the rest. */
    bool is_accepted = fetch->response->status < 300;
    if (!pump_upload(fetch) && is_accepted)
        return enter(fetch, FETCH_DONE);
    fetch->failure.cause = CAUSE_NONE;
    bool is_late = fetch->timer.expired;
    switch (fetch->download.state) {
    case RELAY_DONE:
        /* A body that ends with the connection cannot end while the upload goes on. */
        if (is_accepted && fetch->response->persistent && !fetch->order.request->is_1_0 &&
            relay_is_running(&fetch->upload) && !is_late)
            return STEP_WAIT;
        return enter(fetch, FETCH_DONE);
    case RELAY_AWAITS_SENDER:
        return is_late ? fail(fetch, CAUSE_TRANSFER_TIMEOUT) : STEP_WAIT;
    case RELAY_AWAITS_RECEIVER:
        return is_late ? fail(fetch, CAUSE_CLIENT_STALLED) : STEP_WAIT;
    case RELAY_RECEIVER_GONE:
        return fail(fetch, CAUSE_CLIENT_GONE);
    case RELAY_CUT_SHORT:
    case RELAY_MALFORMED:
        break;
    }
    return fail(fetch, CAUSE_TRUNCATED);
}

/* When to give up on a fill for want of readers, or INT64_MAX. */
static int64_t time_to_abandon(struct fetch *fetch, const struct feed_outlook *outlook,
                               int64_t now) {
    if (outlook->has_readers) {
        fetch->unattended_since = 0;
        return INT64_MAX;
    }
    if (!fetch->unattended_since)
        fetch->unattended_since = now;
    int64_t allowed = options_of(fetch)->unattended_fill_timeout;
    if (fetch->order.claim->is_background)
        allowed = MAX(allowed, LEAST_BACKGROUND_TIME);
    return outlook->will_store ? fetch->unattended_since + allowed : now;
}

static enum step await_more(struct fetch *fetch, int64_t deadline, int64_t now) {
    timer_start(&fetch->timer, deadline - now);
    return STEP_WAIT;
}

static enum step feed(struct fetch *fetch) {
    struct claim *claim = fetch->order.claim;
    int64_t now = reactor_now(fetch->upstream->reactor);
    for (unsigned reads = 0; reads < READS_PER_TURN; reads++) {
        struct feed_outlook outlook = feed_look(claim->fill, now);
        int64_t abandon_at = time_to_abandon(fetch, &outlook, now);
        if (now >= abandon_at)
            return enter(fetch, FETCH_DONE);
        if (!outlook.room) {
            fetch->fed_at = now;
            return await_more(fetch, now + STALL_CHECK_INTERVAL, now);
        }
        struct span content = SPAN("");
        enum wire_body outcome =
            http_body_ended(&fetch->body)
                ? WIRE_CONTENT
                : wire_read_body(&fetch->uplink->wire, &fetch->body, outlook.room, &content);
        if (outcome == WIRE_STARVED) {
            int64_t late_at = fetch->fed_at + options_of(fetch)->transfer_timeout;
            return now >= late_at ? fail(fetch, CAUSE_TRANSFER_TIMEOUT)
                                  : await_more(fetch, MIN(late_at, abandon_at), now);
        }
        if (outcome != WIRE_CONTENT)
            return fail(fetch, CAUSE_TRUNCATED);
        fetch->fed_at = now;
        bool is_last = http_body_ended(&fetch->body);
        if (!feed_add(claim->fill, content, is_last, claim->policy.max_object_size))
            return fail_for_memory(fetch);
        if (is_last)
            return enter(fetch, FETCH_DONE);
    }
    reactor_schedule(fetch->upstream->reactor, &fetch->task);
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

static void give_back_uplink(struct fetch *fetch) {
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

/* Lets go of all that others may be waiting for. It may run more than once. */
static enum step conclude(struct fetch *fetch) {
    if (fetch->was_sent && !fetch->response)
        cache_invalidate(fetch->upstream->cache, &fetch->order.route.url, fetch->order.request,
                         NULL);
    fetch->was_sent = false;
    if (fetch->uplink)
        give_back_uplink(fetch);
    dial_free(fetch->dial);
    fetch->dial = NULL;
    enum reason reason = fetch->response ? REASON_TRUNCATED : REASON_UNREACHABLE;
    claim_free(fetch->order.claim, fetch->failure.cause ? reason : REASON_ABANDONED);
    fetch->order.claim = NULL;
    timer_stop(&fetch->timer);
    return STEP_DONE;
}

static const struct {
    const char *name;
    enum step (*run)(struct fetch *fetch);
} stages[] = {
    [FETCH_DIAL] = {"dial", dial},
    [FETCH_SEND] = {"send", send_request},
    [FETCH_AWAIT_HEAD] = {"await-head", await_head},
    [FETCH_HOLD] = {"receive", hold},
    [FETCH_RELAY] = {"receive", relay},
    [FETCH_FEED] = {"receive", feed},
    [FETCH_DONE] = {"receive", conclude},
};

void fetch_advance(struct fetch *fetch) {
    http_head_release(fetch->interim);
    fetch->interim = NULL;
    for (enum step step = STEP_CONTINUE; step == STEP_CONTINUE;) {
        const char *name = stages[fetch->stage].name;
        reactor_note(fetch->upstream->reactor, name);
        step = stages[fetch->stage].run(fetch);
        failure_locate(&fetch->failure, name);
    }
}

static void destroy(struct fetch *fetch) {
    conclude(fetch);
    waker_withdraw(&fetch->waker);
    task_cancel(&fetch->task);
    link_remove(&fetch->link);
    relay_free(&fetch->upload);
    relay_free(&fetch->download);
    http_body_free(&fetch->body);
    http_head_release(fetch->interim);
    http_head_release(fetch->response);
    http_head_release(fetch->order.request);
    redirects_free(&fetch->redirects);
    lease_release(fetch->order.lease);
    free(fetch);
}

/* Running the driver from here, at the top of the loop, saves it waiting for another pass. */
static void run(struct task *task) {
    struct fetch *fetch = OWNER_OF(task, struct fetch, task);
    struct task *driver = fetch->order.driver;
    if (driver) {
        task_cancel(driver);
        driver->run(driver);
        return;
    }
    fetch_advance(fetch);
    if (fetch->stage == FETCH_DONE)
        destroy(fetch);
}

static void set_loose(struct fetch *fetch) {
    fetch->order.driver = NULL;
    fetch->order.client = NULL;
    fetch->order.pinned = NULL;
    list_append(&fetch->upstream->loose_fetches, &fetch->link);
    reactor_schedule(fetch->upstream->reactor, &fetch->task);
}

struct fetch *fetch_start(struct upstream *upstream, const struct fetch_order *order) {
    struct span url = order->route.url.text;
    struct fetch *fetch = malloc(sizeof *fetch + url.length);
    if (!fetch) {
        claim_free(order->claim, REASON_BUSY);
        return NULL;
    }
    *fetch = (struct fetch){.upstream = upstream, .order = *order, .task.run = run};
    char *room = (char *)(fetch + 1);
    fetch->order.route.url = url_over(&order->route.url, span_place(url, &room));
    fetch->order.route.request = order->request;
    fetch->has_all_of_request = order->request->framing == HTTP_NO_BODY;
    http_head_hold(order->request);
    lease_hold(order->lease);
    timer_init(&fetch->timer, upstream->reactor, &fetch->task);
    waker_init(&fetch->waker, upstream->reactor, &fetch->task);
    if (order->claim)
        feed_attach(order->claim->fill, &fetch->waker);
    if (!order->driver)
        set_loose(fetch);
    return fetch;
}

void fetch_release(struct fetch *fetch) {
    if (!fetch)
        return;
    struct claim *claim = fetch->order.claim;
    if (fetch->stage == FETCH_FEED || (claim && !fetch->response && claim->fill->awaitable))
        set_loose(fetch);
    else
        destroy(fetch);
}

void fetch_pass_on(struct fetch *fetch) {
    relay_begin(&fetch->download, &fetch->uplink->wire, fetch->order.client, fetch->body,
                &fetch->upstream->pipes);
    fetch->body = (struct http_body){0};
    fetch->stage = FETCH_RELAY;
}

struct uplink *fetch_take_uplink(struct fetch *fetch) {
    struct uplink *uplink = fetch->uplink;
    fetch->uplink = NULL;
    fetch->stage = FETCH_DONE;
    return uplink;
}

void fetch_stop_all(struct upstream *upstream) {
    for (struct link *link; (link = list_shift(&upstream->loose_fetches));)
        destroy(OWNER_OF(link, struct fetch, link));
}
