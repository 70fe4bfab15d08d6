#include "proxy/client/answer.h"

#include "cache/removals.h"
#include "proxy/client/recheck.h"
#include "proxy/client/reply.h"
#include "proxy/client/tally.h"

#define RESTART_LIMIT 3
#define HOLD_BACK_TIME (2 * SECOND)

static struct fetch_order order_for(struct request *request) {
    struct fetch_order order = {.route = request_route(request),
                                .config = request->config,
                                .request = request->head,
                                .cache_fetch = request->lookup.cache_fetch};
    order.follows_redirects =
        order.cache_fetch && order.cache_fetch->cache_request.override.follows_redirects;
    request->lookup.cache_fetch = NULL;
    return order;
}

static void release_fetch(struct request *request) {
    fetch_release(request->fetch);
    request->fetch = NULL;
}

static void advance_fetch(struct request *request) {
    fetch_advance(request->fetch);
    request->peer = request->fetch->peer;
    request->peer_is_parent =
        request->peer.family && route_has_parent(&request->fetch->order.route);
    request->is_read_whole = request->fetch->has_all_of_request;
}

static enum step fail_as_fetch_did(struct request *request) {
    const struct fetch *fetch = request->fetch;
    if (fetch->redirects.count && !fetch->failure.detail[0]) /* the sentence names the first host */
        failure_describe(&request->failure, fetch->failure.cause,
                         "this was after a redirect to %.*s",
                         SPAN_ARGS(fetch->order.route.url.authority));
    failure_adopt(&request->failure, &fetch->failure);
    return request_enter(request, REQUEST_FAIL);
}

static bool needs_reauthorization(const struct request *request) {
    return cache_request_needs_reauthorization(&request->lookup.cache_request,
                                               &request->lookup.cached.entry);
}

static enum step serve_from_cache(struct request *request, enum provenance provenance) {
    request->provenance = provenance;
    if (request->lookup.cache_fetch) {
        struct fetch_order order = order_for(request);
        fetch_start(request->desk->upstream, &order);
    }
    release_fetch(request);
    return request_enter(request, REQUEST_PREPARE);
}

/* What was found has turned out to be no use, before anything was sent. */
static enum step start_again(struct request *request) {
    release_fetch(request);
    delivery_free(&request->delivery);
    lookup_distrust(&request->lookup);
    http_head_release(request->fetched);
    request->fetched = NULL;
    request->provenance = FROM_LARDER;
    if (request->refusal == REASON_PURGED) /* a purge that meets a request leaves nothing of it */
        request->lookup.cache_request.bypass = REASON_PURGED;
    if (++request->restarts <= RESTART_LIMIT)
        return request_enter(request, REQUEST_LOOKUP);
    failure_describe(&request->failure, CAUSE_OVERLOADED, "the cache cannot be read");
    return request_enter(request, REQUEST_FAIL);
}

static enum step begin_fetch(struct request *request) {
    struct fetch_order order = order_for(request);
    order.driver = &request->connection->task;
    order.client = request->wire;
    order.pinned = &request->connection->pinned;
    request->refusal = request->lookup.refusal;
    request->fetch = fetch_start(request->desk->upstream, &order);
    return request->fetch ? request_enter(request, REQUEST_AWAIT_FETCH)
                          : request_fail_for_memory(request);
}

static bool must_hold_back(const struct request *request) {
    return (!http_method_is_safe(request->head->method) || lookup_found_copy(&request->lookup)) &&
           removals_are_backed_up(request->desk->upstream->cache->cache->removals);
}

enum step answer_hold_back(struct request *request) {
    if (request->timer.expired)
        return begin_fetch(request);
    if (!timer_is_running(&request->timer))
        timer_start(&request->timer, HOLD_BACK_TIME);
    return STEP_WAIT;
}

enum step answer_look_up(struct request *request) {
    struct lookup *lookup = &request->lookup;

    switch (lookup_run(lookup, ORIGIN_UNTRIED)) {
    case LOOKUP_HIT:
        return needs_reauthorization(request) ? request_enter(request, REQUEST_RECHECK)
                                              : serve_from_cache(request, FROM_CACHE);
    case LOOKUP_FETCH:
        return must_hold_back(request) ? request_enter(request, REQUEST_HOLD_BACK)
                                       : begin_fetch(request);
    case LOOKUP_WAIT:
        if (lookup->wait)
            timer_start(&request->timer, lookup->wait_ends - lookup->now);
        return STEP_WAIT;
    case LOOKUP_NOTHING:
        break;
    }
    failure_describe(&request->failure, CAUSE_NOT_CACHED, "%s",
                     request->options->policy.offline ? "Larder is offline"
                                                      : "the request said only-if-cached");
    return request_enter(request, REQUEST_FAIL);
}

enum step answer_recheck(struct request *request) {
    switch (recheck_advance(request)) {
    case RECHECK_WAITS:
        return STEP_WAIT;
    case RECHECK_GRANTED:
        return serve_from_cache(request, FROM_CACHE);
    case RECHECK_TIMED_OUT:
        return fail_as_fetch_did(request);
    case RECHECK_NOT_GRANTED:
        break;
    }
    lookup_refuse_guarded(&request->lookup);
    return start_again(request);
}

static enum step switch_protocols(struct request *request) {
    struct tunnel_order order = {request_route(request), request->wire,
                                 request->options->tunnel_timeout,
                                 fetch_take_uplink(request->fetch)};
    request->tunnel = tunnel_new(request->desk->upstream, &order);
    release_fetch(request);
    if (!request->tunnel)
        return request_fail_for_memory(request);
    reply_from_origin(request);
    tally_reply(request);
    request_drop_options(request);
    return request_enter(request, REQUEST_TUNNEL);
}

static enum step pass_on(struct request *request) {
    cached_response_close(&request->lookup.cached);
    request->provenance = FROM_ORIGIN;
    if (request->fetched->status == 101)
        return switch_protocols(request);
    reply_from_origin(request);
    tally_reply(request);
    fetch_pass_on(request->fetch);
    return request_enter(request, REQUEST_RELAY);
}

static enum step take_response(struct request *request) {
    struct fetch *fetch = request->fetch;
    request->fetched = http_head_hold(fetch->response);
    if (fetch->refusal)
        request->refusal = fetch->refusal;
    switch (fetch->verdict) {
    case CACHE_FETCH_FEED:
    case CACHE_FETCH_REFRESHED:
        lookup_adopt(&request->lookup);
        return serve_from_cache(request, fetch->verdict == CACHE_FETCH_FEED ? FROM_ORIGIN
                                                                            : FROM_CACHE_CONFIRMED);
    case CACHE_FETCH_RETRY:
        return start_again(request);
    case CACHE_FETCH_PASS:
        break;
    }
    return lookup_found_copy(&request->lookup) && status_is_origin_error(fetch->response->status)
               ? request_enter(request, REQUEST_FALL_BACK)
               : pass_on(request);
}

/* It is the same to the client if Larder lacks what it takes to reach the origin. */
static bool is_out_of_reach(const struct failure *failure) {
    return failure_kind(failure) == FAULT_UNREACHABLE || failure->cause == CAUSE_OVERLOADED;
}

enum step answer_await_fetch(struct request *request) {
    struct fetch *fetch = request->fetch;
    advance_fetch(request);
    if (fetch->interim) {
        reply_interim(request, fetch->interim);
        return STEP_CONTINUE;
    }
    if (fetch->response)
        return take_response(request);
    if (!fetch->failure.cause)
        return wire_flush(request->wire) == IO_FAILED ? request_fail(request, CAUSE_CLIENT_GONE)
                                                      : STEP_WAIT;
    enum failure_kind kind = failure_kind(&fetch->failure);
    if (request->lookup.cache_request.bypass ||
        !(is_out_of_reach(&fetch->failure) || kind == FAULT_OF_ORIGIN))
        return fail_as_fetch_did(request);
    request->refusal = REASON_UNREACHABLE;
    return request_enter(request, REQUEST_FALL_BACK);
}

enum step answer_fall_back(struct request *request) {
    struct lookup *lookup = &request->lookup;
    const struct failure *failure = &request->fetch->failure;
    bool is_unreachable = failure_kind(failure) == FAULT_UNREACHABLE;
    enum lookup_outcome outcome =
        lookup_run(lookup, is_out_of_reach(failure) ? ORIGIN_UNREACHABLE : ORIGIN_ERRING);
    if (outcome == LOOKUP_WAIT)
        return STEP_WAIT;
    if (outcome == LOOKUP_HIT && !needs_reauthorization(request))
        return serve_from_cache(request, FROM_CACHE_AFTER_FAILURE);
    if (request->fetched)
        return pass_on(request);
    /* RFC 9111, 5.2.2.2. */
    request->reply.is_unvalidated = is_unreachable && lookup->must_validate;
    return fail_as_fetch_did(request);
}

/* A body file is opened and checked before the head is sent, while another can still be fetched. */
enum step answer_prepare(struct request *request) {
    struct cached_response *cached = &request->lookup.cached;
    struct delivery *delivery = &request->delivery;
    if (cached->is_lost)
        return start_again(request);
    if (!delivery->status && !delivery_plan(delivery, request->head, cached))
        return request_fail_for_memory(request);
    if (delivery->has_body && !cached->is_in_fill && entry_body_is_file(&cached->entry)) {
        enum piece_kind kind = cached_response_read(cached, delivery->run.start).kind;
        if (kind == PIECE_WAIT)
            return STEP_WAIT;
        if (kind == PIECE_LOST)
            return start_again(request);
    }
    reply_from_cache(request);
    tally_reply(request);
    return request_enter(request, REQUEST_DELIVER);
}

enum step answer_deliver(struct request *request) {
    struct wire *wire = request->wire;
    uint64_t sent = wire->sent;
    tally_fill(request, false);
    switch (delivery_send(&request->delivery, &request->lookup.cached, wire)) {
    case DELIVERY_DONE:
        wire_end_body(wire);
        return request_enter(request, REQUEST_FLUSH);
    case DELIVERY_YIELDS:
        reactor_schedule(request->desk->reactor, &request->connection->task);
        return request_await_client(request, true);
    case DELIVERY_AWAITS_CLIENT:
        return request_await_client(request, wire->sent != sent);
    case DELIVERY_AWAITS_SOURCE:
        timer_stop(&request->timer); /* the fetch times the origin */
        return STEP_WAIT;
    case DELIVERY_SOURCE_LOST:
        return request_fail(request, cached_response_lacks_close_notify(&request->lookup.cached,
                                                                        request->delivery.run.start)
                                         ? CAUSE_NO_CLOSE_NOTIFY
                                         : CAUSE_TRUNCATED);
    case DELIVERY_CLIENT_GONE:
        break;
    }
    return request_fail(request, CAUSE_CLIENT_GONE);
}

enum step answer_relay(struct request *request) {
    advance_fetch(request);
    if (request->fetch->stage != FETCH_DONE)
        return STEP_WAIT;
    request->reply.closes |= !request->is_read_whole;
    return request->fetch->failure.cause ? fail_as_fetch_did(request)
                                         : request_enter(request, REQUEST_FLUSH);
}
