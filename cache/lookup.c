#include "cache/lookup.h"

#include "cache/redirect_chain.h"
#include "http/range.h"

#define WAIT_LIMIT 3
#define ATTEMPT_LIMIT 4
/* A range further ahead of a running fetch than this is sooner had from the origin. */
#define RANGE_PATIENCE (8 * MIB)

struct candidate {
    struct fill *fill; /* held */
    struct fill_state state;
};

/* Everything that one look at the registry and the store has found for the request. */
struct attempt {
    struct lookup *lookup;
    struct cache_handle *handle;
    const struct store_key *key;
    bool is_last;
    struct registry_view view;
    struct candidate complete, streaming;
    struct fill *pending[WAIT_LIMIT + 1]; /* held; which one suits is known only after the store */
    size_t pending_count;
    bool saw_other_variant, saw_overdue_fetch;

    struct entry stored;
    const struct entry *best; /* the newer of `stored` and `complete`, or NULL */
    struct span best_body;    /* if it is in memory */
    enum lookup_outcome outcome;
};

static bool select_variant(void *context, struct span vary, struct variant *variant) {
    struct lookup *lookup = context;
    if (!vary_select(lookup->cached.handle->hasher, vary, lookup->cache_request.request, variant))
        return false;
    lookup->expected = *variant;
    return true;
}

static bool is_selected(struct lookup *lookup, const struct entry *entry) {
    struct variant variant;
    return select_variant(lookup, entry->vary, &variant) &&
           variant_equal(&variant, &entry->variant);
}

static bool admits_redirect(void *context, const struct address *from, const struct url *to) {
    struct lookup *lookup = context;
    return lookup->admits(lookup, from) && lookup->admits_target(lookup, to);
}

static bool is_trusted(struct lookup *lookup, const struct entry *entry) {
    if ((entry->flags & ENTRY_REDIRECTED) &&
        !(lookup->cache_request.override.follows_redirects &&
          redirect_chain_is_admitted(entry, admits_redirect, lookup)))
        return false;
    if (lookup->has_failed_reauthorization &&
        cache_request_needs_reauthorization(&lookup->cache_request, entry))
        return false;
    return entry->serial >= lookup->distrust_before && lookup->admits(lookup, &entry->origin);
}

static struct fill_state inspect(const struct lookup *lookup, struct fill *fill) {
    struct fill_state state = fill_inspect(fill);
    cache_request_adjust(&lookup->cache_request, &state.entry);
    return state;
}

static void keep_newer(struct candidate *kept, struct fill *fill, const struct fill_state *state) {
    if (kept->fill && kept->fill->serial > fill->serial)
        return;
    fill_release(kept->fill);
    *kept = (struct candidate){fill_hold(fill), *state};
}

/* A head that has not come by then may never come, so the fetch is as good as none. */
static int64_t head_is_due(const struct lookup *lookup, const struct fill *fill) {
    return fill->started + lookup->collapse_timeout;
}

static void consider_fill(void *context, struct fill *fill) {
    struct attempt *attempt = context;
    struct fill_state state = inspect(attempt->lookup, fill);
    if (state.refusal)
        return;
    if (state.phase == FILL_PENDING) {
        bool is_overdue = attempt->lookup->now >= head_is_due(attempt->lookup, fill);
        attempt->saw_overdue_fetch |= is_overdue && fill->awaitable;
        bool is_new_kind =
            fill->awaitable && !is_overdue && attempt->pending_count < COUNT_OF(attempt->pending);
        for (size_t i = 0; i < attempt->pending_count; i++)
            is_new_kind &= !variant_equal(&attempt->pending[i]->expected, &fill->expected);
        if (is_new_kind)
            attempt->pending[attempt->pending_count++] = fill_hold(fill);
    } else if (!is_selected(attempt->lookup, &state.entry)) {
        attempt->saw_other_variant = true;
    } else if (is_trusted(attempt->lookup, &state.entry)) {
        keep_newer(state.phase == FILL_COMPLETE ? &attempt->complete : &attempt->streaming, fill,
                   &state);
    }
}

static struct fill *awaitable_fill(const struct attempt *attempt) {
    for (size_t i = 0; i < attempt->pending_count; i++)
        if (variant_equal(&attempt->pending[i]->expected, &attempt->lookup->expected))
            return attempt->pending[i];
    return NULL;
}

/* False if the request must first wait for the disk. */
static bool find_best(struct attempt *attempt) {
    struct lookup *lookup = attempt->lookup;
    struct store_reader *reader = attempt->handle->reader;
    struct store_query query = {attempt->key, select_variant, lookup, lookup->prefetched};
    enum store_answer answer = store_find(reader, &query, &attempt->stored);
    if (answer == STORE_COLD &&
        store_prefetch(reader, attempt->key, &lookup->prefetch, lookup->cached.wake)) {
        lookup->prefetched = true;
        return false;
    }
    attempt->saw_other_variant |= answer == STORE_OTHER_VARIANT;
    if (answer == STORE_FOUND && attempt->stored.serial >= attempt->view.banned_before &&
        is_trusted(lookup, &attempt->stored)) {
        cache_request_adjust(&lookup->cache_request, &attempt->stored);
        attempt->best = &attempt->stored;
    }
    const struct candidate *complete = &attempt->complete;
    if (complete->fill && (!attempt->best || attempt->best->serial < complete->fill->serial)) {
        attempt->best = &complete->state.entry;
        attempt->best_body = complete->state.small_body;
    }
    return true;
}

static bool range_is_near(const struct http_head *request, const struct fill_state *state) {
    struct span asked = http_value(request, HTTP_RANGE);
    if (!asked.length || state->phase == FILL_COMPLETE || http_range_is_whole(asked))
        return true;
    if (state->entry.length == HTTP_UNKNOWN_LENGTH)
        return false;
    struct http_range ranges[HTTP_RANGE_LIMIT];
    size_t count;
    return http_range_parse(asked, state->entry.length, ranges, &count) != HTTP_RANGE_SATISFIABLE ||
           ranges[0].start <= state->received + RANGE_PATIENCE;
}

static bool may_share(struct lookup *lookup, const struct fill_state *state) {
    return cache_request_judge(&lookup->cache_request, &state->entry, lookup->now,
                               ORIGIN_UNTRIED) == FIT &&
           !fill_has_gone_silent(state, lookup->now) &&
           range_is_near(lookup->cache_request.request, state);
}

/* Each function below that returns a bool has set the outcome, or returns false because things have
 * changed since the view. */

static bool join(struct attempt *attempt, struct fill *fill, enum lookup_outcome outcome) {
    struct cached_response *cached = &attempt->lookup->cached;
    attempt->outcome = outcome;
    return fill_join(fill, &cached->reader, attempt->handle->reactor, cached->wake);
}

static bool serve_fill(struct attempt *attempt, const struct candidate *candidate) {
    if (!join(attempt, candidate->fill, LOOKUP_HIT))
        return false;
    cached_response_open_fill(&attempt->lookup->cached, &candidate->state);
    attempt->lookup->is_collapsed = candidate->state.phase == FILL_STREAMING;
    return true;
}

static bool serve_best(struct attempt *attempt) {
    if (attempt->best != &attempt->stored)
        return serve_fill(attempt, &attempt->complete);
    cached_response_open_stored(&attempt->lookup->cached, attempt->best);
    attempt->outcome = LOOKUP_HIT;
    return true;
}

static bool await(struct attempt *attempt, struct fill *fill, enum lookup_wait wait) {
    struct lookup *lookup = attempt->lookup;
    if (!join(attempt, fill, LOOKUP_WAIT))
        return false;
    if (!lookup->patience_ends)
        lookup->patience_ends = lookup->now + lookup->collapse_timeout;
    lookup->wait = wait;
    lookup->wait_ends = wait == WAITS_FOR_HEAD
                            ? MIN(lookup->patience_ends, head_is_due(lookup, fill))
                            : lookup->patience_ends;
    lookup->waits_left--;
    attempt->handle->cache->waiting++;
    /* It may have moved on between the view and the joining. */
    reactor_schedule(attempt->handle->reactor, lookup->cached.wake);
    return true;
}

/* A large body gets its place at the commit, and until then no update can name it. */
static bool best_is_uncommitted_and_large(const struct attempt *attempt) {
    return attempt->best && attempt->best->body_place == BODY_IN_MEMORY &&
           !entry_body_is_small(attempt->best);
}

static bool begin_cache_fetch(struct attempt *attempt, bool is_background) {
    struct lookup *lookup = attempt->lookup;
    /* The last attempt registers whatever has changed, so it cannot vouch for the entry. */
    bool may_validate = !attempt->is_last && !best_is_uncommitted_and_large(attempt);
    struct cache_fetch_params params = {.cache_request = &lookup->cache_request,
                                        .key = attempt->key,
                                        .stale = may_validate ? attempt->best : NULL,
                                        .stale_body = attempt->best_body,
                                        .expected = lookup->expected,
                                        .is_background = is_background};
    struct cache_fetch *cache_fetch = cache_fetch_new(attempt->handle, &params);
    attempt->outcome = LOOKUP_FETCH;
    if (!cache_fetch) {
        lookup->refusal = is_background ? REASON_NONE : REASON_BUSY;
        return true;
    }
    if (!is_background)
        join(attempt, cache_fetch->fill, LOOKUP_FETCH);
    if (registry_add(attempt->handle->cache->registry, cache_fetch->fill,
                     attempt->is_last ? NULL : &attempt->view)) {
        lookup->cache_fetch = cache_fetch;
        return true;
    }
    fill_leave(&lookup->cached.reader);
    cache_fetch_free(cache_fetch, REASON_BUSY);
    return false;
}

/* Whether another's fetch is likely to bring something that this request can use. */
static bool is_worth_waiting(const struct attempt *attempt) {
    const struct cache_request *cache_request = &attempt->lookup->cache_request;
    const struct entry *known = attempt->best;
    if (cache_request_is_reload(cache_request) ||
        (known && (!known->lifetime || (known->flags & ENTRY_ALWAYS_VALIDATE))))
        return false;
    if (attempt->view.unshared == REASON_AUTHORIZATION)
        return !requester_has_login(&cache_request->requester);
    if (attempt->view.unshared == REASON_COOKIE)
        return !cache_request->requester.has_cookie;
    return !attempt->view.unshared;
}

static bool go_forward(struct attempt *attempt) {
    if (attempt->lookup->waits_left && !attempt->is_last) {
        struct fill *pending = awaitable_fill(attempt);
        if (pending && is_worth_waiting(attempt))
            return await(attempt, pending, WAITS_FOR_HEAD);
        if (best_is_uncommitted_and_large(attempt))
            return await(attempt, attempt->complete.fill, WAITS_FOR_COMMIT);
    }
    return begin_cache_fetch(attempt, false);
}

static enum reason miss_reason(const struct attempt *attempt, enum fitness fitness) {
    if (attempt->lookup->has_failed_reauthorization)
        return REASON_RECHECK;
    if (!attempt->best && attempt->saw_other_variant)
        return REASON_VARY_MISS;
    if (!attempt->best)
        return store_has_evicted(attempt->handle->cache->store, attempt->key) ? REASON_EVICTED
                                                                              : REASON_URI_MISS;
    return fitness == UNFIT_FOR_REQUEST || fitness == UNFIT_FORBIDDEN ? REASON_REQUEST
                                                                      : REASON_STALE;
}

static bool decide(struct attempt *attempt, enum origin_state origin) {
    struct lookup *lookup = attempt->lookup;
    const struct entry *best = attempt->best;
    enum fitness fitness =
        best ? cache_request_judge(&lookup->cache_request, best, lookup->now, origin) : UNFIT_STALE;
    lookup->found_doubtful_body = best && entry_end_is_in_doubt(best);
    if (fitness == FIT)
        return serve_best(attempt);

    lookup->miss = miss_reason(attempt, fitness);
    lookup->must_validate = best && fitness == UNFIT_STALE && (best->flags & ENTRY_NEVER_STALE);
    const struct candidate *streaming = &attempt->streaming;
    if (fitness == FIT_WHILE_REVALIDATING) {
        bool is_due = cache_request_may_ask_origin(&lookup->cache_request, origin) &&
                      !streaming->fill && !awaitable_fill(attempt) && !attempt->saw_overdue_fetch &&
                      !cache_request_needs_reauthorization(&lookup->cache_request, best);
        return (!is_due || begin_cache_fetch(attempt, true)) && serve_best(attempt);
    }
    if (streaming->fill && (!best || best->serial < streaming->fill->serial) &&
        may_share(lookup, &streaming->state))
        return serve_fill(attempt, streaming);
    if (fitness == UNFIT_FORBIDDEN)
        attempt->best = NULL;
    attempt->outcome = LOOKUP_NOTHING;
    return !cache_request_may_ask_origin(&lookup->cache_request, origin) || go_forward(attempt);
}

/* The entries in it, which are most of its size, are written before they are read. */
static void begin_attempt(struct attempt *attempt, struct lookup *lookup,
                          const struct store_key *key, bool is_last) {
    attempt->lookup = lookup;
    attempt->handle = lookup->cached.handle;
    attempt->key = key;
    attempt->is_last = is_last;
    attempt->complete.fill = attempt->streaming.fill = NULL;
    attempt->pending_count = 0;
    attempt->saw_other_variant = attempt->saw_overdue_fetch = false;
    attempt->best = NULL;
    attempt->best_body = SPAN("");
}

static bool make_attempt(struct attempt *attempt, enum origin_state origin) {
    attempt->view =
        registry_look_up(attempt->handle->cache->registry, attempt->key, consider_fill, attempt);
    attempt->outcome = LOOKUP_WAIT;
    bool decided = !find_best(attempt) || decide(attempt, origin);
    fill_release(attempt->complete.fill);
    fill_release(attempt->streaming.fill);
    for (size_t i = 0; i < attempt->pending_count; i++)
        fill_release(attempt->pending[i]);
    return decided;
}

static void stop_waiting(struct lookup *lookup) {
    if (lookup->wait)
        lookup->cached.handle->cache->waiting--;
    lookup->wait = WAITS_FOR_NOTHING;
}

/* LOOKUP_NOTHING if the wait is over and has brought nothing. */
static enum lookup_outcome check_awaited_fill(struct lookup *lookup) {
    struct fill_state state = inspect(lookup, lookup->cached.reader.fill);
    bool for_head = lookup->wait == WAITS_FOR_HEAD;
    bool is_pending = for_head ? state.phase == FILL_PENDING : !state.committed && !state.refusal;
    if (is_pending && lookup->now < lookup->wait_ends)
        return LOOKUP_WAIT;
    stop_waiting(lookup);
    if (lookup->now >= lookup->patience_ends)
        lookup->waits_left = 0;
    if (is_pending || !for_head || state.phase == FILL_FAILED)
        return LOOKUP_NOTHING;
    if (state.phase == FILL_PASSED || state.personal) {
        lookup->waits_left = 0;
    } else if (is_selected(lookup, &state.entry)) {
        lookup->is_collapsed = is_trusted(lookup, &state.entry) && may_share(lookup, &state);
        if (lookup->is_collapsed) {
            cached_response_open_fill(&lookup->cached, &state);
            return LOOKUP_HIT;
        }
        lookup->waits_left = 0;
    }
    return LOOKUP_NOTHING;
}

static enum lookup_outcome bypass(struct lookup *lookup, const struct store_key *key,
                                  enum origin_state origin) {
    lookup->miss = lookup->refusal = key ? lookup->cache_request.bypass : REASON_BUSY;
    if (key && lookup->miss != REASON_METHOD)
        registry_set_hit_for_pass(lookup->cached.handle->cache->registry, key->hash, lookup->miss);
    return cache_request_may_ask_origin(&lookup->cache_request, origin) ? LOOKUP_FETCH
                                                                        : LOOKUP_NOTHING;
}

enum lookup_outcome lookup_run(struct lookup *lookup, enum origin_state origin) {
    struct cache_handle *handle = lookup->cached.handle;
    if (lookup->prefetch.job)
        return LOOKUP_WAIT;
    lookup->now = store_now(handle->cache->store);
    enum lookup_outcome outcome = lookup->wait ? check_awaited_fill(lookup) : LOOKUP_NOTHING;
    if (outcome != LOOKUP_NOTHING)
        return outcome;
    cached_response_close(&lookup->cached);
    lookup->is_collapsed = false;

    struct store_key key;
    bool has_key = store_key_make(&key, lookup->cache_request.url->text);
    if (lookup->cache_request.bypass || !has_key)
        return bypass(lookup, has_key ? &key : NULL, origin);
    /* A fill that turns a reader away is never seen again, so this ends. */
    for (unsigned count = 1;; count++) {
        struct attempt attempt;
        begin_attempt(&attempt, lookup, &key, count >= ATTEMPT_LIMIT);
        if (make_attempt(&attempt, origin))
            return attempt.outcome;
        cache_fetch_free(lookup->cache_fetch, REASON_ABANDONED);
        lookup->cache_fetch = NULL;
    }
}

void lookup_begin(struct lookup *lookup, struct cache_handle *handle, struct task *wake) {
    lookup->cached.handle = handle;
    lookup->cached.wake = wake;
    lookup->waits_left = WAIT_LIMIT;
}

void lookup_close(struct lookup *lookup) {
    stop_waiting(lookup);
    if (lookup->prefetch.job)
        store_prefetch_cancel(&lookup->prefetch);
    cached_response_close(&lookup->cached);
    cache_fetch_free(lookup->cache_fetch, REASON_ABANDONED);
    lookup->cache_fetch = NULL;
}

void lookup_adopt(struct lookup *lookup) {
    struct fill_state state = inspect(lookup, lookup->cached.reader.fill);
    cached_response_open_fill(&lookup->cached, &state);
    lookup->now = store_now(lookup->cached.handle->cache->store);
}

void lookup_note_failed_reauthorization(struct lookup *lookup) {
    lookup->has_failed_reauthorization = true;
    lookup->waits_left = 0;
}

void lookup_distrust(struct lookup *lookup) {
    lookup->distrust_before = store_next_serial(lookup->cached.handle->cache->store);
    cached_response_close(&lookup->cached);
}
