#include "cache/cache_fetch.h"

#include <stdlib.h>

#include "cache/admission.h"
#include "cache/fill_feed.h"
#include "cache/redirect_chain.h"
#include "cache/validation.h"
#include "core/clock.h"
#include "http/parse.h"
#include "http/range.h"
#include "http/value.h"

#define FILL_LIMIT 16384
#define FEW_FETCHES 16
#define RANGE_FIELDS (HTTP_BIT(HTTP_RANGE) | HTTP_BIT(HTTP_IF_RANGE))

static bool is_redirected(const struct cache_fetch *cache_fetch) {
    return buffer_length(&cache_fetch->redirect_chain) || cache_fetch->redirect_chain.failed;
}

static bool is_validating(const struct cache_fetch *cache_fetch) {
    return cache_fetch->stale && cache_fetch->validators && !is_redirected(cache_fetch);
}

/* The client's conditions make way for Larder's. They do so too if the stored body may have been
 * cut, since that is where the client is likely to have its own from. */
static bool replaces_conditions(const struct cache_fetch *cache_fetch) {
    return is_validating(cache_fetch) ||
           (cache_fetch->stale && entry_end_is_in_doubt(&cache_fetch->stale->entry));
}

/* Whether the answer will be a whole response, as far as the request decides that. */
static bool is_awaitable(const struct cache_fetch *cache_fetch) {
    const struct http_head *request = cache_fetch->request;
    if (cache_fetch->is_background)
        return true;
    if (cache_fetch->method != HTTP_GET ||
        (!replaces_conditions(cache_fetch) && (request->present & VALIDATION_FIELDS)))
        return false;
    return !http_has(request, HTTP_RANGE) || http_range_is_whole(http_value(request, HTTP_RANGE));
}

static bool keep_stale(struct cache_fetch *cache_fetch, const struct cache_fetch_params *params) {
    if (!params->stale)
        return true;
    if (!(cache_fetch->stale = entry_copy(params->stale, params->stale_body)) ||
        !(cache_fetch->stale_head = http_parse_stored(params->stale->head)))
        return false;
    cache_fetch->validators = validation_usable_validators(params->stale, cache_fetch->stale_head);
    return true;
}

struct cache_fetch *cache_fetch_new(struct cache_handle *handle,
                                    const struct cache_fetch_params *params) {
    struct fill_shared *shared = registry_fill_shared(handle->cache->registry);
    const struct cache_request *cache_request = params->cache_request;
    atomic_uint *origin_fetches =
        registry_origin_fetches(handle->cache->registry, url_origin(cache_request->url));
    /* An origin may hold only as many as are left, so a few that are silent leave room for others.
     */
    bool has_room = shared->count + *origin_fetches < FILL_LIMIT;
    struct cache_fetch *cache_fetch = has_room ? malloc(sizeof *cache_fetch) : NULL;
    if (!cache_fetch) {
        shared->refused++;
        return NULL;
    }
    ++*origin_fetches;
    *cache_fetch = (struct cache_fetch){
        .handle = handle,
        .origin_fetches = origin_fetches,
        .cache_request = *cache_request,
        .request = http_head_hold((struct http_head *)cache_request->request),
        .policy = *cache_request->policy,
        .method = params->is_background ? HTTP_GET : cache_request->request->method,
        .is_background = params->is_background,
    };
    if (!keep_stale(cache_fetch, params) ||
        !(cache_fetch->fill = fill_new(shared, params->key->url, params->key->hash))) {
        cache_fetch_free(cache_fetch, REASON_BUSY);
        return NULL;
    }
    cache_fetch->url = url_over(cache_request->url, cache_fetch->fill->url);
    cache_fetch->cache_request.url = &cache_fetch->url;
    cache_fetch->cache_request.policy = &cache_fetch->policy;
    cache_fetch->fill->expected = params->expected;
    cache_fetch->fill->awaitable = is_awaitable(cache_fetch);
    return cache_fetch;
}

void cache_fetch_free(struct cache_fetch *cache_fetch, enum reason reason) {
    if (!cache_fetch)
        return;
    if (cache_fetch->fill)
        feed_detach(cache_fetch->fill, reason);
    fill_release(cache_fetch->fill);
    --*cache_fetch->origin_fetches;
    http_head_release(cache_fetch->request);
    http_head_release(cache_fetch->stale_head);
    buffer_free(&cache_fetch->redirect_chain);
    free(cache_fetch->stale);
    free(cache_fetch);
}

uint64_t cache_fetch_write_fields(struct cache_fetch *cache_fetch, struct buffer *out) {
    cache_fetch->sent = store_now(cache_fetch->handle->cache->store);
    if (is_validating(cache_fetch))
        validation_write_conditions(out, cache_fetch->stale_head, cache_fetch->validators);
    uint64_t omitted = cache_request_omitted_fields(&cache_fetch->cache_request);
    if (cache_fetch->is_background)
        return omitted | VALIDATION_FIELDS | RANGE_FIELDS;
    return replaces_conditions(cache_fetch) ? omitted | VALIDATION_FIELDS : omitted;
}

void cache_fetch_redirect(struct cache_fetch *cache_fetch, const struct address *from,
                          const struct url *to) {
    redirect_chain_add(&cache_fetch->redirect_chain, from, to);
}

static void drop_stale(struct cache_fetch *cache_fetch) {
    if (cache_fetch->stale)
        removals_drop(cache_fetch->handle->cache->removals, cache_fetch->url.text,
                      cache_fetch->fill->hash, &cache_fetch->stale->entry.variant,
                      cache_fetch->fill->serial);
}

static enum cache_fetch_verdict pass(struct cache_fetch *cache_fetch, enum fill_phase phase,
                                     enum reason refusal) {
    cache_fetch->refusal = refusal;
    feed_decline(cache_fetch->fill, phase, refusal);
    return CACHE_FETCH_PASS;
}

/* Gives the entry its text, which goes into `text`, and its variant. */
static enum reason describe(struct cache_fetch *cache_fetch, const struct arrival *arrival,
                            struct buffer *text, struct entry *entry) {
    /* Registries choose an index's form by Accept, and not all of them say so. */
    bool is_index = cache_fetch->cache_request.override.mode == OVERRIDE_REVALIDATE;
    bool followable = vary_list(arrival->response, is_index ? SPAN("accept") : SPAN(""), text);
    size_t vary_length = buffer_length(text);
    admission_write_head(text, arrival);
    if (arrival->is_redirected)
        redirect_chain_write(text, &cache_fetch->redirect_chain);
    entry->url = cache_fetch->url.text;
    entry->vary = span_first(buffer_span(text), vary_length);
    entry->head = span_skip(buffer_span(text), vary_length);
    entry->serial = cache_fetch->fill->serial;
    if (text->failed || !vary_select(cache_fetch->handle->hasher, entry->vary, cache_fetch->request,
                                     &entry->variant))
        return REASON_BUSY;
    return followable ? REASON_NONE : REASON_VARY_STAR;
}

static bool refresh_with(struct cache_fetch *cache_fetch, const struct arrival *merged,
                         const struct address *origin) {
    const struct entry *stale = &cache_fetch->stale->entry;
    struct entry entry = *stale;
    entry.flags &= ADMISSION_BODY_FLAGS;
    struct buffer text = {0};
    enum reason refusal = admission_judge(&cache_fetch->cache_request, merged, &entry);
    enum reason difficulty = describe(cache_fetch, merged, &text, &entry);
    /* Under another Vary list it would be another variant, which an update cannot make it. */
    if (!difficulty && !span_equal(entry.vary, stale->vary))
        difficulty = REASON_VARY_MISS;
    /* One user's confirmation would take a copy that is for everyone out of their reach in an
     * outage. */
    if (!refusal &&
        (entry.flags & ~stale->flags & (ENTRY_HAD_CREDENTIALS | ENTRY_GUARDED)) ==
            ENTRY_HAD_CREDENTIALS &&
        entry.lifetime <= 0)
        refusal =
            cache_fetch->cache_request.requester.has_cookie ? REASON_COOKIE : REASON_AUTHORIZATION;
    entry.origin = *origin;

    cache_fetch->refusal = refusal ? refusal : difficulty;
    if (cache_fetch->refusal && !admission_spares_stored(cache_fetch->refusal))
        drop_stale(cache_fetch);
    bool refreshed = !text.failed && feed_refresh(cache_fetch->fill, &entry,
                                                  cache_fetch->stale->body, cache_fetch->refusal);
    cache_fetch->refusal = fill_inspect(cache_fetch->fill).refusal;
    buffer_free(&text);
    return refreshed;
}

/* RFC 9111, 4.3.4 and 4.3.5. */
static enum cache_fetch_verdict refresh(struct cache_fetch *cache_fetch,
                                        const struct arrival *arrival,
                                        const struct address *origin) {
    const struct http_head *response = arrival->response;
    struct http_head *head = NULL;
    if (validation_confirms(response, cache_fetch->stale_head, cache_fetch->stale->entry.length,
                            arrival->wall))
        head = validation_merge(cache_fetch->stale_head, response);
    struct arrival merged = *arrival;
    merged.response = head;
    bool refreshed = head && refresh_with(cache_fetch, &merged, origin);
    http_head_release(head);
    if (refreshed)
        return CACHE_FETCH_REFRESHED;
    drop_stale(cache_fetch);
    pass(cache_fetch, FILL_FAILED, response->status == 304 ? REASON_STALE : REASON_METHOD);
    return response->status == 304 ? CACHE_FETCH_RETRY : CACHE_FETCH_PASS;
}

/* A 206 that holds every byte is as good as a 200 (RFC 9110, 15.3.7.3), unless If-Range has let the
 * origin leave fields out. */
static bool is_whole(const struct cache_fetch *cache_fetch, const struct http_head *response) {
    struct http_range range;
    uint64_t length;
    return http_count(response, HTTP_CONTENT_RANGE) == 1 &&
           http_content_range_parse(http_value(response, HTTP_CONTENT_RANGE), &range, &length) &&
           range.end - range.start == length && response->content_length == length &&
           !http_has(cache_fetch->request, HTTP_IF_RANGE);
}

static enum reason lack_of_room(const struct cache_fetch *cache_fetch, uint64_t length) {
    if (length != HTTP_UNKNOWN_LENGTH && length > cache_fetch->policy.max_object_size)
        return REASON_TOO_LARGE;
    if (!store_is_accepting(cache_fetch->handle->cache->store))
        return REASON_DISK;
    /* Large bodies that have stalled must not keep the small ones out, nor one origin the others.
     */
    size_t limit = FEED_MEMORY_LIMIT +
                   (length <= ENTRY_SMALL_BODY_LIMIT ? FEED_MEMORY_LIMIT / 2 : 0) +
                   (*cache_fetch->origin_fetches <= FEW_FETCHES ? FEED_MEMORY_LIMIT / 2 : 0);
    if (cache_fetch->fill->shared->memory < limit)
        return REASON_NONE;
    cache_fetch->fill->shared->refused++;
    return REASON_BUSY;
}

/* False if memory ran out. */
static bool expect_digest(struct cache_fetch *cache_fetch) {
    struct span digest = cache_request_digest(&cache_fetch->cache_request);
    return !digest.length || (cache_fetch->fill->digest = digest_check_new(digest));
}

static enum reason begin_feeding(struct cache_fetch *cache_fetch, const struct arrival *arrival,
                                 const struct address *origin) {
    const struct http_head *response = arrival->response;
    struct entry entry = {.body_serial = cache_fetch->fill->serial,
                          .length =
                              response->framing == HTTP_NO_BODY ? 0 : response->content_length,
                          .flags = admission_body_flags(&cache_fetch->cache_request, response),
                          .origin = *origin};
    enum reason refusal = admission_judge(&cache_fetch->cache_request, arrival, &entry);
    if (refusal)
        return refusal;
    struct buffer text = {0};
    refusal = describe(cache_fetch, arrival, &text, &entry);
    if (!refusal && response->status == 206 && !is_whole(cache_fetch, response))
        refusal = REASON_PARTIAL;
    if (!refusal)
        refusal = lack_of_room(cache_fetch, entry.length);
    if (!refusal && !(expect_digest(cache_fetch) && feed_begin(cache_fetch->fill, &entry)))
        refusal = REASON_BUSY;
    buffer_free(&text);
    return refusal;
}

/* Whether a response that is not stored shows the stored one to be out of date. */
static bool outdates_stored(const struct cache_fetch *cache_fetch, const struct http_head *response,
                            enum reason refusal) {
    /* A copy that no revalidation replaces would be served for all of its stale-while-revalidate.
     */
    if (response->status == 304 ||
        (admission_spares_stored(refusal) && !cache_fetch->is_background))
        return false;
    if (refusal == REASON_PARTIAL)
        return cache_fetch->stale &&
               !(http_has(response, HTTP_ETAG) &&
                 http_etag_strong_match(http_value(response, HTTP_ETAG),
                                        http_value(cache_fetch->stale_head, HTTP_ETAG)));
    return response->status < 400 || response->status == 404 || response->status == 410;
}

/* A fetch that began earlier and is still running would put back what has just been outdated. */
static void drop_outdated(struct cache_fetch *cache_fetch) {
    struct ban earlier = {.selector = {SELECT_URL, cache_fetch->url.text},
                          .hash = cache_fetch->fill->hash,
                          .before = cache_fetch->fill->serial,
                          .spares_later_fills = true};
    if (cache_fetch->method == HTTP_GET &&
        (cache_fetch->stale || cache_request_is_reload(&cache_fetch->cache_request)))
        registry_purge_fills(cache_fetch->handle->cache->registry, &earlier, false);
    drop_stale(cache_fetch);
}

/* Whether the answer to a HEAD may be about another resource, for another user or of another length
 * than the stored response, and so must not update it. */
static bool is_beside_the_point(const struct cache_fetch *cache_fetch) {
    if (!cache_fetch->stale)
        return false;
    const struct entry *entry = &cache_fetch->stale->entry;
    return is_redirected(cache_fetch) || entry_end_is_in_doubt(entry) ||
           (entry->flags & (ENTRY_REDIRECTED | ENTRY_HAD_CREDENTIALS | ENTRY_HAD_CUSTOM_FIELD));
}

enum cache_fetch_verdict cache_fetch_receive(struct cache_fetch *cache_fetch,
                                             const struct http_head *response,
                                             const struct address *origin, bool is_logged_in) {
    struct arrival arrival = {response, cache_fetch->sent,
                              store_now(cache_fetch->handle->cache->store), clock_wall(),
                              is_redirected(cache_fetch)};
    if (is_logged_in)
        return pass(cache_fetch, FILL_PASSED, REASON_CONNECTION_AUTH);
    /* A passing fault must not replace what stale-if-error needs (RFC 9111, 4.3.3). */
    if (cache_fetch->stale && status_is_origin_error(response->status))
        return pass(cache_fetch, FILL_FAILED, REASON_STATUS);
    if (cache_fetch->method == HTTP_HEAD && response->status != 304 &&
        is_beside_the_point(cache_fetch))
        return pass(cache_fetch, FILL_PASSED, REASON_METHOD);
    if (response->status == 304
            ? is_validating(cache_fetch)
            : cache_fetch->stale && cache_fetch->method == HTTP_HEAD && response->status == 200)
        return refresh(cache_fetch, &arrival, origin);

    enum reason refusal = cache_fetch->method == HTTP_GET
                              ? begin_feeding(cache_fetch, &arrival, origin)
                              : REASON_METHOD;
    if (!refusal) {
        cache_fetch->refusal = fill_inspect(cache_fetch->fill).refusal;
        return CACHE_FETCH_FEED;
    }
    if (outdates_stored(cache_fetch, response, refusal))
        drop_outdated(cache_fetch);
    return pass(cache_fetch, FILL_PASSED, refusal);
}
