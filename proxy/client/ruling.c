#include "proxy/client/ruling.h"

const struct cache_rule *ruling_find(const struct cache_rules *rules, const struct url *url,
                                     struct treatment *treatment) {
    static const enum treatment_mode modes[] = {[RULE_STANDARD] = TREAT_AS_STANDARD,
                                                [RULE_IMMUTABLE] = TREAT_AS_IMMUTABLE,
                                                [RULE_REVALIDATE] = TREAT_BY_REVALIDATING,
                                                [RULE_NEVER] = TREAT_AS_UNCACHEABLE};
    bool is_undecided;
    const struct cache_rule *rule =
        cache_rules_find(rules, url->host, url->port, url->path, &is_undecided);
    if (!rule)
        *treatment = (struct treatment){0};
    else if (is_undecided) /* neither this rule nor a later one is known to be safe */
        *treatment = (struct treatment){.mode = TREAT_AS_UNCACHEABLE, .has_rule = true};
    else
        *treatment = (struct treatment){.mode = modes[rule->mode],
                                        .has_rule = true,
                                        .has_lifetime = rule->lifetime >= 0,
                                        .ignores_reload = rule->ignore_client_reload,
                                        .follows_redirects = rule->follow_redirects,
                                        .rechecks = rule->recheck_authorization,
                                        .lifetime = rule->lifetime};
    return rule;
}
