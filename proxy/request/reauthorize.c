#include "proxy/request/reauthorize.h"

#include "cache/validation.h"
#include "http/parse.h"

struct fetch *reauthorize_start(struct upstream *upstream, const struct route *route,
                                struct config_ref *config,
                                const struct cache_request *cache_request, struct task *wake) {
    uint64_t omitted = VALIDATION_FIELDS | HTTP_BIT(HTTP_RANGE) | HTTP_BIT(HTTP_IF_RANGE) |
                       cache_request_omitted_fields(cache_request);
    struct fetch_params params = {
        .route = *route,
        .config = config,
        .follows_redirects = cache_request->override.follows_redirects,
        .wake = wake,
    };
    params.route.request = http_head_derive(route->request, HTTP_HEAD, ~omitted);
    struct fetch *fetch = params.route.request ? fetch_start(upstream, &params) : NULL;
    http_head_release(params.route.request);
    return fetch;
}

static bool grants(const struct fetch_status *status, const struct entry *entry) {
    struct http_head *stored = http_parse_stored(entry->head);
    bool is_granted = stored && validation_grants(status->response,
                                                  status->redirected_to.length > 0, stored, entry);
    http_head_release(stored);
    return is_granted;
}

enum reauthorization reauthorize_advance(struct fetch *fetch, const struct entry *entry) {
    const struct fetch_status *status = fetch_status(fetch);
    do
        fetch_advance(fetch);
    while (status->interim);
    if (status->response)
        return grants(status, entry) ? REAUTHORIZATION_GRANTED : REAUTHORIZATION_NOT_GRANTED;
    if (!status->failure.cause)
        return REAUTHORIZATION_WAITS;
    return failure_is_timeout(&status->failure) ? REAUTHORIZATION_TIMED_OUT
                                                : REAUTHORIZATION_NOT_GRANTED;
}
