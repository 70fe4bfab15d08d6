#include "proxy/frontend/connection_limits.h"

#include <stdlib.h>

#include "core/macros.h"

#define EXPECTED_CLIENTS 16384

struct client_count {
    struct table_item item;
    size_t count;
    char key[];
};

bool connection_limits_init(struct connection_limits *limits) {
    *limits = (struct connection_limits){.lock = PTHREAD_MUTEX_INITIALIZER};
    return table_init(&limits->clients, EXPECTED_CLIENTS);
}

void connection_limits_free(struct connection_limits *limits) {
    table_free(&limits->clients);
}

bool connection_limits_enter_port(struct connection_limits *limits, bool is_admin, size_t limit) {
    if (limits->on_port[is_admin]++ < limit)
        return true;
    connection_limits_leave_port(limits, is_admin);
    return false;
}

void connection_limits_leave_port(struct connection_limits *limits, bool is_admin) {
    limits->on_port[is_admin]--;
}

static struct client_count *find_or_add(struct table *clients, struct span key) {
    struct table_item *item = table_find(clients, key);
    if (item)
        return OWNER_OF(item, struct client_count, item);
    struct client_count *client_count = calloc(1, sizeof *client_count + key.length);
    if (client_count) {
        char *room = client_count->key;
        table_add(clients, &client_count->item, span_place(key, &room));
    }
    return client_count;
}

struct client_count *connection_limits_enter_client(struct connection_limits *limits,
                                                    const struct address *client, size_t limit,
                                                    bool *is_full) {

    pthread_mutex_lock(&limits->lock);
    struct client_count *client_count = find_or_add(&limits->clients, address_host_prefix(client));
    bool has_room = client_count && client_count->count < limit;
    if (has_room)
        client_count->count++;
    pthread_mutex_unlock(&limits->lock);
    *is_full = client_count && !has_room;
    return has_room ? client_count : NULL;
}

void connection_limits_leave_client(struct connection_limits *limits,
                                    struct client_count *client_count) {
    if (!client_count)
        return;
    pthread_mutex_lock(&limits->lock);
    bool is_empty = --client_count->count == 0;
    if (is_empty)
        table_remove(&limits->clients, &client_count->item);
    pthread_mutex_unlock(&limits->lock);
    if (is_empty)
        free(client_count);
}
