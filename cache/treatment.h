/* What an operator's rule changes for one URL. An entry keeps what its origin said, and the rule is
 * laid over it each time it is found, so a new rule applies to what is already stored. Pure
 * functions. */
#ifndef CACHE_TREATMENT_H
#define CACHE_TREATMENT_H

#include "cache/entry.h"

enum treatment_mode {
    TREAT_AS_STANDARD,
    TREAT_AS_IMMUTABLE,
    TREAT_BY_REVALIDATING,
    TREAT_AS_UNCACHEABLE,
};

/* A zeroed one changes nothing. */
struct treatment {
    enum treatment_mode mode;
    bool has_rule, has_lifetime;
    bool ignores_reload, follows_redirects, rechecks;
    int64_t lifetime;
};

/* Whether the rule has a use for a response that has neither a lifetime nor a validator. */
bool treatment_has_use_for(const struct treatment *treatment, const struct entry *entry);
/* Whether a response with this status must be neither stored nor used. */
bool treatment_excludes(const struct treatment *treatment, int status);

/* Changes the times and flags to the rule's, and takes back a guessed lifetime that the entry may
 * not have. `outage_grace` is how stale it may be while its origin fails. */
void treatment_apply(const struct treatment *treatment, int64_t outage_grace, struct entry *entry);

#endif
