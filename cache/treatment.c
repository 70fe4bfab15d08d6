#include "cache/treatment.h"

#include "http/head.h"

#define IMMUTABLE_LIFETIME (365 * DAY)

static bool sets_lifetime(const struct treatment *treatment) {
    return treatment->has_lifetime || treatment->mode != TREAT_AS_STANDARD;
}

/* An origin may rely on a short lifetime to check each client's credentials (RFC 9111, 3.5). */
static bool may_extend(const struct treatment *treatment, const struct entry *entry) {
    return treatment->rechecks || !(entry->flags & ENTRY_HAD_CREDENTIALS);
}

bool treatment_has_use_for(const struct treatment *treatment, const struct entry *entry) {
    if (!may_extend(treatment, entry))
        return false;
    /* Package managers try several names for an index, so in an outage they must still hear which
     * do not exist. Such an answer is never fresh. */
    if (entry->status == 404 || entry->status == 410)
        return treatment->mode == TREAT_BY_REVALIDATING;
    return entry->status == 200 && sets_lifetime(treatment);
}

bool treatment_excludes(const struct treatment *treatment, int status) {
    if (treatment->follows_redirects && http_status_is_redirect(status))
        return true;
    return treatment->mode == TREAT_AS_IMMUTABLE && status != 200;
}

static int64_t lifetime_for(const struct treatment *treatment, const struct entry *entry) {
    if (treatment->mode == TREAT_AS_UNCACHEABLE || entry->status != 200)
        return 0;
    if (treatment->has_lifetime)
        return treatment->lifetime;
    return treatment->mode == TREAT_AS_IMMUTABLE ? IMMUTABLE_LIFETIME : 0;
}

void treatment_apply(const struct treatment *treatment, int64_t outage_grace, struct entry *entry) {
    if (entry->lifetime_source == LIFETIME_HEURISTIC && !entry_may_have_guessed_lifetime(entry)) {
        entry->lifetime_source = LIFETIME_NONE;
        entry->lifetime = 0;
    }
    if (!sets_lifetime(treatment) || (treatment->mode == TREAT_AS_STANDARD && entry->status != 200))
        return;
    int64_t lifetime = lifetime_for(treatment, entry);

    if (lifetime > entry->lifetime &&
        (!may_extend(treatment, entry) || entry_end_is_in_doubt(entry)))
        return;
    entry->lifetime = lifetime;
    entry->lifetime_source = LIFETIME_RULE;
    entry->stale_while_revalidate = 0;
    if (!treatment_has_use_for(treatment, entry))
        return;
    entry->flags &= ~(uint32_t)(ENTRY_ALWAYS_VALIDATE | ENTRY_IMMUTABLE);
    if (treatment->mode == TREAT_AS_STANDARD)
        return;
    entry->flags &= ~(uint32_t)ENTRY_NEVER_STALE;
    entry->stale_if_error = MAX(entry->stale_if_error, outage_grace);
    if (treatment->mode == TREAT_AS_IMMUTABLE)
        entry->flags |= ENTRY_IMMUTABLE;
}
