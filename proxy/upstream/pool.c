#include "proxy/upstream/pool.h"

#include <stdlib.h>

#define IDLE_LIMIT 1024

struct uplink *uplink_new(const struct route *route) {
    struct span origin = url_origin(&route->url);
    struct uplink *uplink = malloc(sizeof *uplink + origin.length);
    if (uplink) {
        char *room = (char *)(uplink + 1);
        *uplink = (struct uplink){.origin = span_place(origin, &room)};
    }
    return uplink;
}

void uplink_close(struct uplink *uplink) {
    if (uplink)
        wire_close(&uplink->wire);
    free(uplink);
}

bool uplink_serves(const struct uplink *uplink, const struct route *route) {
    return span_equal(uplink->origin, url_origin(&route->url)) &&
           access_check_address(route->options->rules, &route->client, &uplink->peer, NULL);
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
    struct table_item *item = table_find(&pool->by_origin, url_origin(&route->url));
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
