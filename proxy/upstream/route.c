#include "proxy/upstream/route.h"

#include "core/log.h"

#define SHUNNING_TIME (30 * SECOND)

struct parent *route_choose_parent(const struct route *route, unsigned tried, int64_t now) {
    const struct parent_list *parents = &route->options->parents;
    struct parent *last_resort = NULL;
    for (size_t i = 0; i < parents->count; i++) {
        if (tried & 1U << i)
            continue;
        if (parents->items[i].shunned_until <= now)
            return &parents->items[i];
        if (!last_resort)
            last_resort = &parents->items[i];
    }
    return last_resort;
}

void route_shun_parent(struct parent *parent, const struct failure *failure, int64_t now) {
    if (atomic_exchange(&parent->shunned_until, now + SHUNNING_TIME) > now)
        return;
    struct buffer sentence = {0};
    failure_write(&sentence, failure, span_of(parent->authority));
    log_warning("a parent proxy has failed. %s", buffer_text(&sentence));
    buffer_free(&sentence);
}

bool route_check_literal(const struct route *route, struct failure *failure) {
    return !route->url.address.family || access_check_address(route->options->rules, &route->client,
                                                              &route->url.address, failure);
}
