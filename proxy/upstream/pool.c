#include "proxy/upstream/pool.h"

#include <stdlib.h>

#define IDLE_LIMIT 1024

static struct span key_of(const struct route *route) {
    return route_has_parent(route) && !route_needs_tunnel(route) ? SPAN("")
                                                                 : url_origin(&route->url);
}

struct uplink *uplink_new(const struct route *route, const struct parent *parent) {
    struct span origin = key_of(route);
    struct uplink *uplink = malloc(sizeof *uplink + origin.length);
    if (uplink) {
        char *room = (char *)(uplink + 1);
        *uplink = (struct uplink){.origin = span_place(origin, &room),
                                  .parent_id = parent ? parent->id : 0};
    }
    return uplink;
}

void uplink_close(struct uplink *uplink) {
    if (uplink)
        wire_close(&uplink->wire);
    free(uplink);
}

bool uplink_serves(const struct uplink *uplink, const struct route *route) {
    if (!span_equal(uplink->origin, key_of(route)) ||
        (uplink->trust && uplink->trust != route->options->tls->trust))
        return false;
    if (!route_has_parent(route))
        return !uplink->parent_id &&
               access_check_address(route->options->rules, &route->client, &uplink->peer, NULL);
    /* Only the parent that a new connection would go to, so that traffic returns to the first. */
    int64_t now = reactor_now(uplink->wire.stream.reactor);
    return uplink->parent_id == route_choose_parent(route, 0, now)->id &&
           route_check_literal(route, NULL);
}

const struct parent *uplink_reader(const struct uplink *uplink, const struct route *route) {
    const struct parent_list *parents = &route->options->parents;
    for (size_t i = 0; !uplink->origin.length && i < parents->count; i++)
        if (parents->items[i].id == uplink->parent_id)
            return &parents->items[i];
    return NULL;
}

static struct uplink *unpool(struct uplink *uplink) {
    table_remove(&uplink->pool->by_origin, &uplink->item);
    expiry_stop(&uplink->expiry);
    task_cancel(&uplink->watch);
    return uplink;
}

static void expire(struct expiry *expiry) {
    uplink_close(unpool(OWNER_OF(expiry, struct uplink, expiry)));
}

/* An idle origin has nothing to say but goodbye. */
static void watch(struct task *task) {
    struct uplink *uplink = OWNER_OF(task, struct uplink, watch);
    if (!wire_is_quiet(&uplink->wire))
        uplink_close(unpool(uplink));
}

bool pool_init(struct pool *pool, struct reactor *reactor, int64_t idle_timeout) {
    expiry_queue_init(&pool->idle, reactor, idle_timeout, expire);
    return table_init(&pool->by_origin, IDLE_LIMIT);
}

void pool_free(struct pool *pool) {
    expiry_queue_empty(&pool->idle);
    table_free(&pool->by_origin);
}

void pool_put(struct pool *pool, struct uplink *uplink) {
    wire_rest(&uplink->wire);
    if (!wire_is_quiet(&uplink->wire)) {
        uplink_close(uplink);
        return;
    }
    if (pool->by_origin.count == IDLE_LIMIT)
        expiry_queue_expire_oldest(&pool->idle);
    uplink->pool = pool;
    uplink->is_reused = true;
    uplink->watch.run = watch;
    uplink->wire.stream.task = &uplink->watch;
    table_add(&pool->by_origin, &uplink->item, uplink->origin);
    expiry_start(&pool->idle, &uplink->expiry);
}

struct uplink *pool_take(struct pool *pool, const struct route *route) {
    struct table_item *item = table_find(&pool->by_origin, key_of(route));
    while (item) {
        struct uplink *uplink = OWNER_OF(item, struct uplink, item);
        item = table_find_next(item);
        if (!uplink_serves(uplink, route))
            continue;
        if (wire_is_quiet(&unpool(uplink)->wire))
            return uplink;
        uplink_close(uplink);
    }
    return NULL;
}
