#include "proxy/client/recheck.h"

#include "cache/validation.h"
#include "http/parse.h"
#include "proxy/upstream/forward.h"

static void begin(struct request *request) {
    uint64_t omitted = VALIDATION_FIELDS | HTTP_BIT(HTTP_RANGE) | HTTP_BIT(HTTP_IF_RANGE) |
                       cache_request_omitted_fields(&request->lookup.cache_request);
    struct fetch_order order = {.route = request_route(request),
                                .config = request->config,
                                .request = forward_derive(request->head, SPAN("HEAD"), ~omitted),
                                .follows_redirects =
                                    request->lookup.cache_request.override.follows_redirects,
                                .driver = &request->connection->task,
                                .client = request->wire};
    if (order.request)
        request->fetch = fetch_start(request->desk->upstream, &order);
    http_head_release(order.request);
}

static bool grants(const struct fetch *fetch, const struct entry *entry) {
    struct http_head *stored = http_parse_stored(entry->head);
    bool is_granted =
        stored && validation_grants(fetch->response, fetch->redirects.count > 0, stored, entry);
    http_head_release(stored);
    return is_granted;
}

enum recheck_outcome recheck_advance(struct request *request) {
    if (!request->fetch)
        begin(request);
    struct fetch *fetch = request->fetch;
    if (!fetch)
        return RECHECK_NOT_GRANTED;
    do
        fetch_advance(fetch);
    while (fetch->interim);
    if (fetch->response)
        return grants(fetch, &request->lookup.cached.entry) ? RECHECK_GRANTED : RECHECK_NOT_GRANTED;
    if (!fetch->failure.cause)
        return RECHECK_WAITS;
    return failure_is_timeout(&fetch->failure) ? RECHECK_TIMED_OUT : RECHECK_NOT_GRANTED;
}
