#include "cache/claim.h"

#include <stdlib.h>

#include "cache/admission.h"
#include "cache/feed.h"
#include "cache/trail.h"
#include "cache/validation.h"
#include "core/clock.h"
#include "http/parse.h"
#include "http/range.h"
#include "http/value.h"

#define FILL_LIMIT 16384
#define FEW_FETCHES 16
#define RANGE_FIELDS (HTTP_BIT(HTTP_RANGE) | HTTP_BIT(HTTP_IF_RANGE))

static bool is_redirected(const struct claim *claim) {
    return buffer_length(&claim->trail) || claim->trail.failed;
}

static bool is_validating(const struct claim *claim) {
    return claim->validators && !is_redirected(claim);
}

/* Whether the answer will be a whole response, as far as the request decides that. */
static bool is_awaitable(const struct claim *claim) {
    const struct http_head *request = claim->request;
    if (claim->is_background)
        return true;
    if (claim->method != HTTP_GET ||
        (!is_validating(claim) && (request->present & VALIDATION_FIELDS)))
        return false;
    return !http_has(request, HTTP_RANGE) || http_range_is_whole(http_value(request, HTTP_RANGE));
}

static bool keep_stale(struct claim *claim, const struct claim_order *order) {
    if (!order->stale)
        return true;
    if (!(claim->stale = entry_copy(order->stale, order->stale_body)) ||
        !(claim->stale_head = http_parse_stored(order->stale->head)))
        return false;
    claim->validators = validation_usable_validators(order->stale, claim->stale_head);
    return true;
}

struct claim *claim_new(struct cache_handle *handle, const struct claim_order *order) {
    struct fill_commons *commons = registry_commons(handle->cache->registry);
    const struct demand *demand = order->demand;
    atomic_uint *origin_fetches =
        registry_origin_fetches(handle->cache->registry, url_origin(demand->url));
    /* An origin may hold only as many as are left, so however many are silent, another has room. */
    bool has_room = commons->count + *origin_fetches < FILL_LIMIT;
    struct claim *claim = has_room ? malloc(sizeof *claim) : NULL;
    if (!claim) {
        commons->refused++;
        return NULL;
    }
    ++*origin_fetches;
    *claim = (struct claim){
        .handle = handle,
        .origin_fetches = origin_fetches,
        .demand = *demand,
        .request = http_head_hold((struct http_head *)demand->request),
        .policy = *demand->policy,
        .method = order->is_background ? HTTP_GET : demand->request->method,
        .is_background = order->is_background,
    };
    if (!keep_stale(claim, order) ||
        !(claim->fill = fill_new(commons, order->key->url, order->key->hash))) {
        claim_free(claim, REASON_BUSY);
        return NULL;
    }
    claim->url = url_over(demand->url, claim->fill->url);
    claim->demand.url = &claim->url;
    claim->demand.policy = &claim->policy;
    claim->fill->expected = order->expected;
    claim->fill->awaitable = is_awaitable(claim);
    return claim;
}

void claim_free(struct claim *claim, enum reason reason) {
    if (!claim)
        return;
    if (claim->fill)
        feed_detach(claim->fill, reason);
    fill_release(claim->fill);
    --*claim->origin_fetches;
    http_head_release(claim->request);
    http_head_release(claim->stale_head);
    buffer_free(&claim->trail);
    free(claim->stale);
    free(claim);
}

uint64_t claim_write_fields(struct claim *claim, struct buffer *out) {
    claim->sent = store_now(claim->handle->cache->store);
    if (is_validating(claim))
        validation_write_conditions(out, claim->stale_head, claim->validators);
    uint64_t omitted = demand_omitted_fields(&claim->demand);
    if (claim->is_background)
        return omitted | VALIDATION_FIELDS | RANGE_FIELDS;
    return is_validating(claim) ? omitted | VALIDATION_FIELDS : omitted;
}

void claim_redirect(struct claim *claim, const struct address *from, const struct url *to) {
    trail_add(&claim->trail, from, to);
}

static void drop_stale(struct claim *claim) {
    if (claim->stale)
        removals_drop(claim->handle->cache->removals, claim->url.text, claim->fill->hash,
                      &claim->stale->entry.variant, claim->fill->serial);
}

static enum claim_verdict pass(struct claim *claim, enum fill_phase phase, enum reason refusal) {
    claim->refusal = refusal;
    feed_decline(claim->fill, phase, refusal);
    return CLAIM_PASS;
}

/* Gives the entry its text, which goes into `text`, and its variant. */
static enum reason describe(struct claim *claim, const struct arrival *arrival, struct buffer *text,
                            struct entry *entry) {
    /* Registries choose an index's form by Accept, and not all of them say so. */
    bool is_index = claim->demand.treatment.mode == TREAT_BY_REVALIDATING;
    bool followable = vary_list(arrival->response, is_index ? SPAN("accept") : SPAN(""), text);
    size_t vary_length = buffer_length(text);
    admission_write_head(text, arrival);
    if (arrival->is_redirected)
        trail_write(text, &claim->trail);
    entry->url = claim->url.text;
    entry->vary = span_first(buffer_span(text), vary_length);
    entry->head = span_skip(buffer_span(text), vary_length);
    entry->serial = claim->fill->serial;
    if (text->failed ||
        !vary_select(claim->handle->hasher, entry->vary, claim->request, &entry->variant))
        return REASON_BUSY;
    return followable ? REASON_NONE : REASON_VARY_STAR;
}

static bool refresh_with(struct claim *claim, const struct arrival *merged,
                         const struct address *origin) {
    const struct entry *stale = &claim->stale->entry;
    struct entry entry = *stale;
    entry.flags &= ADMISSION_BODY_FLAGS;
    struct buffer text = {0};
    enum reason refusal = admission_judge(&claim->demand, merged, &entry);
    enum reason difficulty = describe(claim, merged, &text, &entry);
    /* Under another Vary list it would be another variant, which an update cannot make it. */
    if (!difficulty && !span_equal(entry.vary, stale->vary))
        difficulty = REASON_VARY_MISS;
    entry.origin = *origin;

    claim->refusal = refusal ? refusal : difficulty;
    if (claim->refusal && !admission_spares_stored(claim->refusal))
        drop_stale(claim);
    bool refreshed =
        !text.failed && feed_refresh(claim->fill, &entry, claim->stale->body, claim->refusal);
    claim->refusal = fill_inspect(claim->fill).refusal;
    buffer_free(&text);
    return refreshed;
}

/* RFC 9111, 4.3.4 and 4.3.5. */
static enum claim_verdict refresh(struct claim *claim, const struct arrival *arrival,
                                  const struct address *origin) {
    const struct http_head *response = arrival->response;
    struct http_head *head = NULL;
    if (validation_confirms(response, claim->stale_head, claim->stale->entry.length, arrival->wall))
        head = validation_merge(claim->stale_head, response);
    struct arrival merged = *arrival;
    merged.response = head;
    bool refreshed = head && refresh_with(claim, &merged, origin);
    http_head_release(head);
    if (refreshed)
        return CLAIM_REFRESHED;
    drop_stale(claim);
    pass(claim, FILL_FAILED, response->status == 304 ? REASON_STALE : REASON_METHOD);
    return response->status == 304 ? CLAIM_RETRY : CLAIM_PASS;
}

/* A 206 that holds every byte is as good as a 200 (RFC 9110, 15.3.7.3), unless If-Range has let the
 * origin leave fields out. */
static bool is_whole(const struct claim *claim, const struct http_head *response) {
    struct http_range range;
    uint64_t length;
    return http_count(response, HTTP_CONTENT_RANGE) == 1 &&
           http_content_range_parse(http_value(response, HTTP_CONTENT_RANGE), &range, &length) &&
           range.end - range.start == length && response->content_length == length &&
           !http_has(claim->request, HTTP_IF_RANGE);
}

static enum reason lack_of_room(const struct claim *claim, uint64_t length) {
    if (length != HTTP_UNKNOWN_LENGTH && length > claim->policy.max_object_size)
        return REASON_TOO_LARGE;
    if (!store_is_accepting(claim->handle->cache->store))
        return REASON_DISK;
    /* Large bodies that have stalled must not keep the small ones out, nor one origin the others.
     */
    size_t limit = FEED_MEMORY_LIMIT +
                   (length <= ENTRY_SMALL_BODY_LIMIT ? FEED_MEMORY_LIMIT / 2 : 0) +
                   (*claim->origin_fetches <= FEW_FETCHES ? FEED_MEMORY_LIMIT / 2 : 0);
    if (claim->fill->commons->memory < limit)
        return REASON_NONE;
    claim->fill->commons->refused++;
    return REASON_BUSY;
}

/* False if memory ran out. */
static bool expect_digest(struct claim *claim) {
    struct span digest = demand_digest(&claim->demand);
    return !digest.length || (claim->fill->digest = digest_check_new(digest));
}

static enum reason begin_feeding(struct claim *claim, const struct arrival *arrival,
                                 const struct address *origin) {
    const struct http_head *response = arrival->response;
    struct entry entry = {.body_serial = claim->fill->serial,
                          .length =
                              response->framing == HTTP_NO_BODY ? 0 : response->content_length,
                          .flags = admission_body_flags(&claim->demand, response),
                          .origin = *origin};
    enum reason refusal = admission_judge(&claim->demand, arrival, &entry);
    if (refusal)
        return refusal;
    struct buffer text = {0};
    refusal = describe(claim, arrival, &text, &entry);
    if (!refusal && response->status == 206 && !is_whole(claim, response))
        refusal = REASON_PARTIAL;
    if (!refusal)
        refusal = lack_of_room(claim, entry.length);
    if (!refusal && !(expect_digest(claim) && feed_begin(claim->fill, &entry)))
        refusal = REASON_BUSY;
    buffer_free(&text);
    return refusal;
}

/* Whether a response that is not stored shows the stored one to be out of date. */
static bool outdates_stored(const struct claim *claim, const struct http_head *response,
                            enum reason refusal) {
    if (response->status == 304 || admission_spares_stored(refusal))
        return false;
    if (refusal == REASON_PARTIAL)
        return claim->stale && !(http_has(response, HTTP_ETAG) &&
                                 http_etag_strong_match(http_value(response, HTTP_ETAG),
                                                        http_value(claim->stale_head, HTTP_ETAG)));
    return response->status < 400 || response->status == 404 || response->status == 410;
}

/* A fetch that began earlier and is still running would put back what has just been outdated. */
static void drop_outdated(struct claim *claim) {
    struct ban earlier = {.selector = {SELECT_URL, claim->url.text},
                          .hash = claim->fill->hash,
                          .before = claim->fill->serial,
                          .spares_later_fills = true};
    if (claim->method == HTTP_GET && (claim->stale || demand_is_reload(&claim->demand)))
        registry_doom(claim->handle->cache->registry, &earlier, false);
    drop_stale(claim);
}

/* Whether the answer to a HEAD may be about another resource, for another user or of another length
 * than the stored response, and so must not update it. */
static bool is_beside_the_point(const struct claim *claim) {
    if (!claim->stale)
        return false;
    const struct entry *entry = &claim->stale->entry;
    return is_redirected(claim) || (entry->flags & (ENTRY_REDIRECTED | ENTRY_GUARDED)) ||
           entry_end_is_in_doubt(entry) ||
           ((entry->flags & ENTRY_HAD_CREDENTIALS) && entry->lifetime <= 0);
}

enum claim_verdict claim_receive(struct claim *claim, const struct http_head *response,
                                 const struct address *origin, bool is_logged_in) {
    struct arrival arrival = {response, claim->sent, store_now(claim->handle->cache->store),
                              clock_wall(), is_redirected(claim)};
    if (is_logged_in)
        return pass(claim, FILL_PASSED, REASON_CONNECTION_AUTH);
    /* A passing fault must not replace what stale-if-error needs (RFC 9111, 4.3.3). */
    if (claim->stale && status_is_origin_error(response->status))
        return pass(claim, FILL_FAILED, REASON_STATUS);
    if (claim->method == HTTP_HEAD && response->status != 304 && is_beside_the_point(claim))
        return pass(claim, FILL_PASSED, REASON_METHOD);
    if (response->status == 304
            ? is_validating(claim)
            : claim->stale && claim->method == HTTP_HEAD && response->status == 200)
        return refresh(claim, &arrival, origin);

    enum reason refusal =
        claim->method == HTTP_GET ? begin_feeding(claim, &arrival, origin) : REASON_METHOD;
    if (!refusal) {
        claim->refusal = fill_inspect(claim->fill).refusal;
        return CLAIM_FEED;
    }
    if (outdates_stored(claim, response, refusal))
        drop_outdated(claim);
    return pass(claim, FILL_PASSED, refusal);
}
