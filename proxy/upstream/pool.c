#include "proxy/upstream/pool.h"

#include <stdlib.h>

#define IDLE_LIMIT 1024

static struct span key_of(const struct route *route) {
    return route_has_parent(route) && !route_needs_tunnel(route) ? SPAN("")
                                                                 : url_origin(&route->url);
}

struct origin_connection *origin_connection_new(const struct route *route,
                                                const struct parent *parent) {
    struct span origin = key_of(route);
    struct origin_connection *connection = malloc(sizeof *connection + origin.length);
    if (connection) {
        char *room = (char *)(connection + 1);
        *connection = (struct origin_connection){.origin = span_place(origin, &room),
                                                 .parent_id = parent ? parent->id : 0};
    }
    return connection;
}

void origin_connection_close(struct origin_connection *connection) {
    if (connection)
        wire_close(&connection->wire);
    free(connection);
}

bool origin_connection_serves(const struct origin_connection *connection,
                              const struct route *route) {
    if (!span_equal(connection->origin, key_of(route)) ||
        (connection->trust && connection->trust != route->options->tls->trust))
        return false;
    if (!route_has_parent(route))
        return !connection->parent_id &&
               access_check_address(route->options->rules, &route->client, &connection->peer, NULL);
    /* Only the parent that a new connection would go to, so that traffic returns to the first. */
    int64_t now = reactor_now(connection->wire.sock.reactor);
    return connection->parent_id == route_choose_parent(route, 0, now)->id &&
           route_check_literal(route, NULL);
}

const struct parent *origin_connection_reader(const struct origin_connection *connection,
                                              const struct route *route) {
    const struct parent_list *parents = &route->options->parents;
    for (size_t i = 0; !connection->origin.length && i < parents->count; i++)
        if (parents->items[i].id == connection->parent_id)
            return &parents->items[i];
    return NULL;
}

static struct origin_connection *unpool(struct origin_connection *connection) {
    table_remove(&connection->pool->by_origin, &connection->item);
    expiry_stop(&connection->expiry);
    task_cancel(&connection->watch);
    return connection;
}

static void expire(struct expiry *expiry) {
    origin_connection_close(unpool(OWNER_OF(expiry, struct origin_connection, expiry)));
}

/* An idle origin has nothing to say but goodbye. */
static void watch(struct task *task) {
    struct origin_connection *connection = OWNER_OF(task, struct origin_connection, watch);
    if (!wire_is_quiet(&connection->wire))
        origin_connection_close(unpool(connection));
}

bool pool_init(struct pool *pool, struct reactor *reactor, int64_t idle_timeout) {
    expiry_queue_init(&pool->idle, reactor, idle_timeout, expire);
    return table_init(&pool->by_origin, IDLE_LIMIT);
}

void pool_free(struct pool *pool) {
    expiry_queue_empty(&pool->idle);
    table_free(&pool->by_origin);
}

void pool_put(struct pool *pool, struct origin_connection *connection) {
    wire_rest(&connection->wire);
    if (!wire_is_quiet(&connection->wire)) {
        origin_connection_close(connection);
        return;
    }
    if (pool->by_origin.count == IDLE_LIMIT)
        expiry_queue_expire_oldest(&pool->idle);
    connection->pool = pool;
    connection->is_reused = true;
    connection->watch.run = watch;
    connection->wire.sock.task = &connection->watch;
    table_add(&pool->by_origin, &connection->item, connection->origin);
    expiry_start(&pool->idle, &connection->expiry);
}

struct origin_connection *pool_take(struct pool *pool, const struct route *route) {
    struct table_item *item = table_find(&pool->by_origin, key_of(route));
    while (item) {
        struct origin_connection *connection = OWNER_OF(item, struct origin_connection, item);
        item = table_find_next(item);
        if (!origin_connection_serves(connection, route))
            continue;
        if (wire_is_quiet(&unpool(connection)->wire))
            return connection;
        origin_connection_close(connection);
    }
    return NULL;
}
