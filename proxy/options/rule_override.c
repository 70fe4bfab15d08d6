#include "proxy/options/rule_override.h"

const struct cache_rule *rule_override_find(const struct cache_rules *rules, const struct url *url,
                                            struct cache_override *override) {
    static const enum override_mode modes[] = {[RULE_STANDARD] = OVERRIDE_STANDARD,
                                               [RULE_IMMUTABLE] = OVERRIDE_IMMUTABLE,
                                               [RULE_REVALIDATE] = OVERRIDE_REVALIDATE,
                                               [RULE_NEVER] = OVERRIDE_NEVER};
    bool is_undecided;
    const struct cache_rule *rule =
        cache_rules_find(rules, url->host, url->port, url->path, &is_undecided);
    if (!rule)
        *override = (struct cache_override){0};
    else if (is_undecided) /* neither this rule nor a later one is known to be safe */
        *override = (struct cache_override){.mode = OVERRIDE_NEVER, .has_rule = true};
    else
        *override = (struct cache_override){.mode = modes[rule->mode],
                                            .has_rule = true,
                                            .has_lifetime = rule->lifetime >= 0,
                                            .ignores_reload = rule->ignore_client_reload,
                                            .follows_redirects = rule->follow_redirects,
                                            .reauthorizes = rule->recheck_authorization,
                                            .lifetime = rule->lifetime};
    return rule;
}
