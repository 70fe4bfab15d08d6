#include "cache/demand.h"

#include "cache/digest.h"

static enum reason reason_to_bypass(const struct demand *demand) {
    const struct http_head *request = demand->request;
    if (request->method != HTTP_GET && request->method != HTTP_HEAD)
        return REASON_METHOD;
    if (request->framing != HTTP_NO_BODY)
        return REASON_REQUEST_BODY;

    if (http_authenticates_connection(request))
        return REASON_CONNECTION_AUTH;
    if (http_has(request, HTTP_IF_MATCH) || http_has(request, HTTP_IF_UNMODIFIED_SINCE))
        return REASON_PRECONDITION;
    /* It forbids storing, not answering, so it is no obstacle when the cache is all there is. */
    if (demand->directives.no_store && !demand->policy->offline &&
        !demand->directives.only_if_cached)
        return REASON_REQUEST_NO_STORE;
    return REASON_NONE;
}

void demand_init(struct demand *demand, const struct http_head *request, const struct url *url,
                 const struct cache_policy *policy) {
    demand->request = request;
    demand->url = url;
    demand->policy = policy;
    http_directives_read(request, &demand->directives);
    demand->requester = requester_of(request, url);
    demand->bypass = reason_to_bypass(demand);
    demand->treatment = (struct treatment){0};
}

void demand_apply_rule(struct demand *demand, const struct treatment *treatment) {
    demand->treatment = *treatment;
    if (treatment->mode == TREAT_AS_UNCACHEABLE && !demand->bypass)
        demand->bypass = REASON_RULE;
    if (treatment->ignores_reload) {
        demand->directives.no_cache = false;
        demand->directives.max_age = demand->directives.min_fresh = HTTP_ABSENT;
    }
}

struct span demand_digest(const struct demand *demand) {
    return demand->treatment.mode == TREAT_AS_IMMUTABLE ? digest_in_path(demand->url->path)
                                                        : SPAN("");
}

/* A digest is of the content as it is without a coding. */
uint64_t demand_omitted_fields(const struct demand *demand) {
    return demand_digest(demand).length ? HTTP_BIT(HTTP_ACCEPT_ENCODING) : 0;
}

bool demand_is_reload(const struct demand *demand) {
    return demand->directives.no_cache ||
           (demand->directives.max_age == 0 && demand->directives.max_stale == HTTP_ABSENT);
}

/* A guess was never meant for a request whose cookies may change the answer. */
static int64_t lifetime_for(const struct demand *demand, const struct entry *entry) {
    if (entry->flags & ENTRY_ALWAYS_VALIDATE)
        return 0;
    if (entry->lifetime_source == LIFETIME_HEURISTIC && demand->requester.has_cookie)
        return 0;
    return entry->lifetime;
}

static bool request_objects(const struct http_directives *asked, const struct entry *entry,
                            int64_t age, int64_t lifetime) {
    if (asked->no_cache)
        return true;
    if (asked->min_fresh != HTTP_ABSENT && lifetime - age < asked->min_fresh)
        return true;
    if ((entry->flags & ENTRY_IMMUTABLE) && age < lifetime) /* RFC 8246, 2.1 */
        return false;
    return asked->max_age != HTTP_ABSENT && age >= asked->max_age;
}

/* How stale a response may be, now that the origin has failed. Below zero, it must be fresh. */
static int64_t grace_after_failure(const struct demand *demand, const struct entry *entry,
                                   enum origin_state origin) {
    int64_t grace = demand->directives.stale_if_error;
    if (demand->directives.no_cache)
        return grace;
    grace = MAX(grace, entry->stale_if_error);
    return origin == ORIGIN_UNREACHABLE ? MAX(grace, demand->policy->stale_if_unreachable) : grace;
}

/* The entry may have been stored under other rules than today's. */
static bool breaks_rule(const struct demand *demand, const struct entry *entry) {
    const struct treatment *treatment = &demand->treatment;

    return treatment->has_rule &&
           (treatment_excludes(treatment, entry->status) ||
            (!(entry->flags & ENTRY_VERIFIED) && demand_digest(demand).length));
}

bool demand_may_ask_origin(const struct demand *demand, enum origin_state origin) {
    return origin == ORIGIN_UNTRIED && !demand->policy->offline &&
           !demand->directives.only_if_cached;
}

enum fitness demand_weigh(const struct demand *demand, const struct entry *entry, int64_t now,
                          enum origin_state origin) {
    enum sharing sharing = sharing_judge(&demand->requester, entry, demand->treatment.rechecks);
    if (sharing == SHARING_FORBIDDEN || breaks_rule(demand, entry) ||
        (sharing == SHARING_NEEDS_RECHECK && !demand_may_ask_origin(demand, origin)))
        return UNFIT_FORBIDDEN;
    if (sharing == SHARING_NEEDS_VALIDATION)
        return UNFIT_STALE;
    int64_t age = entry_age(entry, now), lifetime = lifetime_for(demand, entry);
    int64_t staleness = age - lifetime;
    bool fresh = staleness < 0;
    if (!fresh && (entry->flags & ENTRY_NEVER_STALE))
        return UNFIT_STALE;
    /* It may be one user's version of the URL, which a HEAD cannot tell from another's. */
    if (!fresh && sharing == SHARING_NEEDS_RECHECK && (entry->flags & ENTRY_HAD_CREDENTIALS))
        return UNFIT_STALE;
    if (demand->policy->offline)
        return FIT;
    if (origin != ORIGIN_UNTRIED && MAX(staleness, 0) < grace_after_failure(demand, entry, origin))
        return FIT;
    if (request_objects(&demand->directives, entry, age, lifetime))
        return fresh ? UNFIT_FOR_REQUEST : UNFIT_STALE;
    if (fresh || staleness < demand->directives.max_stale)
        return FIT;
    /* A max-age without max-stale says that the client wants nothing stale (RFC 9111, 5.2.1.1). */
    if (staleness < entry->stale_while_revalidate && demand->directives.max_age == HTTP_ABSENT)
        return FIT_WHILE_REVALIDATING;
    return UNFIT_STALE;
}
