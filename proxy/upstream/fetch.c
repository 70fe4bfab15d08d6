#include "proxy/upstream/fetch.h"

#include <stdlib.h>

#include "cache/feed.h"
#include "proxy/upstream/carrier.h"
#include "proxy/upstream/download.h"
#include "proxy/upstream/response.h"
#include "proxy/upstream/upload.h"

/* A fetch in the background never had a client to lose, so a short setting is not meant for it. */
#define LEAST_BACKGROUND_TIME (5 * MINUTE)

static enum reason reason_for_ending(const struct fetch *fetch) {
    if (!fetch->failure.cause)
        return REASON_ABANDONED;
    return fetch->response ? REASON_TRUNCATED : REASON_UNREACHABLE;
}

/* Lets go of all that others may be waiting for. It may run more than once. */
static enum step conclude(struct fetch *fetch) {
    if (fetch->was_sent && !fetch->response)
        cache_invalidate(fetch->upstream->cache, &fetch->order.route.url, fetch->order.request,
                         NULL);
    fetch->was_sent = false;
    if (fetch->connection)
        carrier_give_back(fetch);
    dial_free(fetch->dial);
    fetch->dial = NULL;
    cache_fetch_free(fetch->order.cache_fetch, reason_for_ending(fetch));
    fetch->order.cache_fetch = NULL;
    timer_stop(&fetch->timer);
    timer_stop(&fetch->parent_timer);
    return STEP_DONE;
}

static const struct {
    const char *name;
    enum step (*run)(struct fetch *fetch);
} stages[] = {
    [FETCH_DIAL] = {"dial", carrier_find},
    [FETCH_SEND] = {"send", upload_begin},
    [FETCH_AWAIT_HEAD] = {"await-head", response_await_head},
    [FETCH_HOLD] = {"receive", download_hold},
    [FETCH_RELAY] = {"receive", download_relay},
    [FETCH_FEED] = {"receive", download_feed},
    [FETCH_DONE] = {"receive", conclude},
};

void fetch_advance(struct fetch *fetch) {
    http_head_release(fetch->interim);
    fetch->interim = NULL;
    for (enum step step = STEP_CONTINUE; step == STEP_CONTINUE;) {
        const char *name = stages[fetch->stage].name;
        reactor_note_stage(fetch->upstream->reactor, name);
        step = stages[fetch->stage].run(fetch);
        failure_locate(&fetch->failure, name);
    }
}

static void report(struct fetch *fetch) {
    struct upstream *upstream = fetch->upstream;
    bool is_complete =
        fetch->response && (fetch->verdict != CACHE_FETCH_FEED || http_body_ended(&fetch->body));
    struct fetch_report report = {
        .route = &fetch->order.route,
        .response = fetch->response,
        .peer = &fetch->peer,
        .failure = &fetch->failure,
        .refusal = is_complete ? fetch->refusal : reason_for_ending(fetch),
        .had_copy = fetch->had_copy,
        .has_confirmed_copy = fetch->verdict == CACHE_FETCH_REFRESHED,
        .is_complete = is_complete,
        .bytes = fetch->unattended_bytes,
        .duration = reactor_now(upstream->reactor) - fetch->unattended_since};
    upstream->report(upstream->report_context, &report);
}

static void destroy(struct fetch *fetch) {
    conclude(fetch);
    if (fetch->unattended_since)
        report(fetch);
    timer_stop(&fetch->unattended_timer);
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
    config_ref_release(fetch->order.config);
    free(fetch);
}

/* Whether it has been without a client for too long. */
static bool is_abandoned(struct fetch *fetch) {
    struct cache_fetch *cache_fetch = fetch->order.cache_fetch;
    if (fill_has_readers(cache_fetch->fill)) {
        timer_stop(&fetch->unattended_timer);
        return false;
    }
    int64_t allowed = fetch_options(fetch)->unattended_fill_timeout;
    if (cache_fetch->is_background)
        allowed = MAX(allowed, LEAST_BACKGROUND_TIME);
    if (fetch->unattended_timer.expired || !allowed || fill_inspect(cache_fetch->fill).refusal)
        return true;
    if (!timer_is_running(&fetch->unattended_timer))
        timer_start(&fetch->unattended_timer, allowed);
    if (!fetch->unattended_since)
        fetch->unattended_since = reactor_now(fetch->upstream->reactor);
    return false;
}

static void run_loose(struct fetch *fetch) {
    const struct counter *meter = &fetch->upstream->bytes_from_origins;
    uint64_t before = counter_get(meter);
    if (is_abandoned(fetch))
        fetch->stage = FETCH_DONE;
    fetch_advance(fetch);
    if (timer_is_running(&fetch->unattended_timer))
        fetch->unattended_bytes += counter_get(meter) - before;
    if (fetch->stage == FETCH_DONE)
        destroy(fetch);
}

/* Running the driver from here, at the top of the loop, saves it waiting for another pass. */
static void run(struct task *task) {
    struct fetch *fetch = OWNER_OF(task, struct fetch, task);
    struct task *driver = fetch->order.driver;
    if (!driver) {
        run_loose(fetch);
        return;
    }
    task_cancel(driver);
    driver->run(driver);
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
        cache_fetch_free(order->cache_fetch, REASON_BUSY);
        return NULL;
    }
    *fetch = (struct fetch){.upstream = upstream, .order = *order, .task.run = run};
    char *room = (char *)(fetch + 1);
    fetch->order.route.url = url_over(&order->route.url, span_place(url, &room));
    fetch->order.route.request = order->request;
    fetch->has_all_of_request = order->request->framing == HTTP_NO_BODY;
    http_head_hold(order->request);
    config_ref_hold(order->config);
    fetch->had_copy = order->cache_fetch && order->cache_fetch->stale;
    timer_init(&fetch->timer, upstream->reactor, &fetch->task);
    timer_init(&fetch->parent_timer, upstream->reactor, &fetch->task);
    timer_init(&fetch->unattended_timer, upstream->reactor, &fetch->task);
    waker_init(&fetch->waker, upstream->reactor, &fetch->task);
    if (order->cache_fetch)
        feed_attach(order->cache_fetch->fill, &fetch->waker);
    if (!order->driver)
        set_loose(fetch);
    return fetch;
}

void fetch_release(struct fetch *fetch) {
    if (!fetch)
        return;
    struct cache_fetch *cache_fetch = fetch->order.cache_fetch;
    if (fetch->stage == FETCH_FEED ||
        (cache_fetch && !fetch->response && cache_fetch->fill->awaitable))
        set_loose(fetch);
    else
        destroy(fetch);
}

void fetch_pass_on(struct fetch *fetch) {
    relay_begin(&fetch->download, &fetch->connection->wire, fetch->order.client, fetch->body,
                &fetch->upstream->pipes);
    fetch->body = (struct http_body){0};
    fetch->stage = FETCH_RELAY;
}

struct origin_connection *fetch_take_uplink(struct fetch *fetch) {
    struct origin_connection *connection = fetch->connection;
    fetch->connection = NULL;
    fetch->stage = FETCH_DONE;
    return connection;
}

void fetch_stop_all(struct upstream *upstream) {
    for (struct link *link; (link = list_shift(&upstream->loose_fetches));)
        destroy(OWNER_OF(link, struct fetch, link));
}
