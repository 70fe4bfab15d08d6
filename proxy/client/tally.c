#include "proxy/client/tally.h"

#include "http/value.h"
#include "proxy/client/login.h"

static bool is_hit(const struct request *request) {
    return request->provenance == FROM_CACHE || request->provenance == FROM_CACHE_AFTER_FAILURE;
}

static bool is_denied(const struct request *request) {
    return failure_kind(&request->failure) == FAULT_DENIED;
}

static enum reason miss_reason(const struct request *request) {
    if (is_hit(request) || is_denied(request))
        return REASON_NONE;
    return request->refusal ? request->refusal : request->lookup.miss;
}

void tally_kind(struct request *request, enum request_kind kind) {
    static const enum traffic_counter counters[] = {[KIND_PROXIED] = TRAFFIC_REQUESTS,
                                                    [KIND_LOCAL] = TRAFFIC_LOCAL_REQUESTS,
                                                    [KIND_INTERCEPTED] = TRAFFIC_INTERCEPTED};
    if (!request->is_counted || request->kind)
        return;
    request->kind = kind;
    traffic_count(&request->desk->traffic, counters[kind]);
}

static void count_reason(struct request *request) {
    counter_add(&request->desk->traffic.reasons[miss_reason(request)], 1);
    request->owes_reason = false;
}

void tally_fill(struct request *request, bool is_last_look) {
    if (!request->owes_reason)
        return;
    struct fill_state state = fill_inspect(request->lookup.cached.reader.fill);
    request->refusal = state.refusal;
    if (is_last_look || state.refusal || state.phase != FILL_STREAMING)
        count_reason(request);
}

void tally_reply(struct request *request) {
    if (!request->is_counted)
        return;
    tally_kind(request, KIND_PROXIED);
    struct traffic *traffic = &request->desk->traffic;
    const struct lookup *lookup = &request->lookup;
    if (is_hit(request)) {
        traffic_count(traffic, TRAFFIC_HITS);
        if (lookup->is_collapsed)
            traffic_count(traffic, TRAFFIC_COLLAPSED);
        if (!entry_is_fresh(&lookup->cached.entry, lookup->now))
            traffic_count(traffic, TRAFFIC_STALE_HITS);
    } else if (miss_reason(request)) {
        traffic_count(traffic, TRAFFIC_MISSES);
        request->owes_reason =
            request->provenance == FROM_ORIGIN && !request->refusal && lookup->cached.reader.fill;
        if (!request->owes_reason)
            count_reason(request);
    }
    if (request->provenance == FROM_CACHE_CONFIRMED)
        traffic_count(traffic, TRAFFIC_REVALIDATED);
    if (request->failure.cause)
        traffic_count(traffic, is_denied(request) ? TRAFFIC_DENIED : TRAFFIC_ERRORS);
    else if (request->tunnel)
        traffic_count(traffic, TRAFFIC_TUNNELS);
}

void tally_bytes(struct request *request) {
    struct counter *counts = request->desk->traffic.counts;
    uint64_t bytes = request->wire->sent - request->sent_counted;
    request->sent_counted += bytes;
    if (request->kind != KIND_PROXIED || (request->provenance == FROM_LARDER && !request->tunnel))
        return;
    counter_add(&counts[TRAFFIC_BYTES_SENT], bytes);
    if (is_hit(request) || request->provenance == FROM_CACHE_CONFIRMED)
        counter_add(&counts[TRAFFIC_BYTES_FROM_CACHE], bytes);
}

static enum result result_of(const struct request *request) {
    const struct lookup *lookup = &request->lookup;
    if (is_denied(request))
        return RESULT_TCP_DENIED;
    if (request->tunnel)
        return RESULT_TCP_TUNNEL;
    if (is_hit(request))
        return request->reply.status == 304 ? RESULT_TCP_IMS_HIT : RESULT_TCP_HIT;
    if (request->provenance == FROM_CACHE_CONFIRMED)
        return RESULT_TCP_REFRESH_UNMODIFIED;
    if (!lookup->miss)
        return request->local.url && request->head->method == HTTP_PURGE ? RESULT_TCP_MISS
                                                                         : RESULT_NONE_NONE;
    if (request->fetched && lookup->cache_request.directives.no_cache &&
        !lookup->cache_request.bypass)
        return RESULT_TCP_CLIENT_REFRESH_MISS;
    return lookup_found_copy(lookup) && request->fetched ? RESULT_TCP_REFRESH_MODIFIED
                                                         : RESULT_TCP_MISS;
}

static enum outcome outcome_of(const struct request *request) {
    if (is_hit(request))
        return OUTCOME_HIT;
    if (is_denied(request))
        return OUTCOME_DENIED;
    if (request->tunnel)
        return OUTCOME_TUNNEL;
    if (request->provenance == FROM_CACHE_CONFIRMED)
        return OUTCOME_REVALIDATED;
    return miss_reason(request) ? OUTCOME_MISS : OUTCOME_NONE;
}

/* A target that could not be parsed may hold a password. */
static struct span loggable_url(const struct request *request) {
    if (request->url.text.length || !request->head)
        return request->url.text;
    return span_starts_with(request->head->target, SPAN("/")) ? request->head->target : SPAN("");
}

static void count_host(struct request *request, enum outcome outcome) {
    if (outcome == OUTCOME_DENIED || outcome == OUTCOME_NONE)
        return;
    uint64_t bytes = request->wire->sent - request->sent_before;
    bool is_from_cache = outcome == OUTCOME_HIT || outcome == OUTCOME_REVALIDATED;
    top_hosts_add(&request->desk->traffic.hosts, request->url.host,
                  (uint64_t[]){[HOST_REQUESTS] = 1,
                               [HOST_HITS] = outcome == OUTCOME_HIT,
                               [HOST_BYTES] = bytes,
                               [HOST_BYTES_FROM_CACHE] = is_from_cache ? bytes : 0});
}

static void write_record(struct request *request, enum outcome outcome, int64_t microseconds) {
    const struct reply *reply = &request->reply;

    struct record record = {
        .request = request->head,
        .url = loggable_url(request),
        .client = &request->connection->client,
        .peer = &request->peer,
        .peer_is_parent = request->peer_is_parent,
        .user = login_user(request->login),
        .result = result_of(request),
        .outcome = outcome,
        .reason = miss_reason(request),
        .failure = &request->failure,
        .destination = request_destination(request),
        .is_cut_short = request->is_cut_short,
        .status = reply->status,
        .content_type = {reply->content_type, reply->content_type_length},
        .bytes = request->wire->sent - request->sent_before,
        .microseconds = microseconds,
        .stopwatch = &request->stopwatch,
    };
    access_log_write(&request->desk->log, &record);
}

void tally_cut(struct request *request) {
    if (request->kind != KIND_PROXIED || request->tunnel ||
        failure_kind(&request->failure) == FAULT_OF_CLIENT || request->provenance == FROM_LARDER)
        return;
    traffic_count(&request->desk->traffic, TRAFFIC_ERRORS);
    traffic_count(&request->desk->traffic, TRAFFIC_BROKEN_TRANSFERS);
}

static void count_client_fault(struct request *request) {
    struct traffic *traffic = &request->desk->traffic;
    if (request->failure.cause == CAUSE_REQUEST_TIMEOUT)
        traffic_count(traffic, request->head ? TRAFFIC_SLOW_BODIES : TRAFFIC_SLOW_HEADS);
    else if (request->failure.cause == CAUSE_CLIENT_STALLED)
        traffic_count(traffic, TRAFFIC_SLOW_READERS);
    else if (request->failure.cause == CAUSE_CA_REFUSED)
        traffic_count(traffic, TRAFFIC_CA_REFUSALS);
}

void tally_end(struct request *request) {
    if (!request->is_counted)
        return;
    tally_kind(request, request->interception ? KIND_INTERCEPTED : KIND_PROXIED);
    tally_bytes(request);
    tally_fill(request, true);
    count_client_fault(request);
    enum outcome outcome = outcome_of(request);
    int64_t microseconds = stopwatch_total(&request->stopwatch);
    if (request->kind == KIND_PROXIED)
        traffic_time(&request->desk->traffic, outcome, microseconds);
    count_host(request, outcome);
    if (access_log_is_read(&request->desk->log))
        write_record(request, outcome, microseconds);
}

void tally_unattended(void *context, const struct fetch_report *report) {
    struct desk *desk = context;
    traffic_count(&desk->traffic, TRAFFIC_BACKGROUND_FETCHES);
    if (!access_log_is_read(&desk->log))
        return;
    const struct http_head *response = report->response;
    enum result result =
        report->had_copy && response ? RESULT_TCP_REFRESH_MODIFIED : RESULT_TCP_MISS;
    enum reason miss = report->had_copy ? REASON_STALE : REASON_URI_MISS;
    struct record record = {
        .request = &(struct http_head){.method_name = SPAN("GET")},
        .url = report->route->url.text,
        .client = &(struct address){.family = ADDRESS_V4},
        .peer = report->peer,
        .peer_is_parent = report->peer->family && route_has_parent(report->route),
        .result = report->has_confirmed_copy ? RESULT_TCP_REFRESH_UNMODIFIED : result,
        .outcome = report->has_confirmed_copy ? OUTCOME_REVALIDATED : OUTCOME_MISS,
        .reason = report->refusal ? report->refusal : miss,
        .failure = report->failure,
        .destination = report->route->url.authority,
        .is_cut_short = !report->is_complete,
        .status = response ? response->status : 0,
        .content_type =
            response ? span_first(http_without_parameters(http_value(response, HTTP_CONTENT_TYPE)),
                                  CONTENT_TYPE_LIMIT)
                     : SPAN(""),
        .bytes = report->bytes,
        .microseconds = report->duration * 1000,
        .stopwatch = &(struct stopwatch){0},
    };
    access_log_write(&desk->log, &record);
}
