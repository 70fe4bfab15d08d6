#include "proxy/client/census.h"

#include <stdlib.h>

#include "core/macros.h"

#define EXPECTED_CLIENTS 16384
#define IPV4_KEY_SIZE 4
#define IPV6_KEY_SIZE 8

struct household {
    struct table_item item;
    size_t count;
    char key[IPV6_KEY_SIZE];
};

bool census_init(struct census *census) {
    *census = (struct census){.lock = PTHREAD_MUTEX_INITIALIZER};
    return table_init(&census->clients, EXPECTED_CLIENTS);
}

void census_free(struct census *census) {
    table_free(&census->clients);
}

bool census_enter_port(struct census *census, bool is_admin, size_t limit) {
    if (census->on_port[is_admin]++ < limit)
        return true;
    census_leave_port(census, is_admin);
    return false;
}

void census_leave_port(struct census *census, bool is_admin) {
    census->on_port[is_admin]--;
}

static struct household *find_or_add(struct table *clients, struct span key) {
    struct table_item *item = table_find(clients, key);
    if (item)
        return OWNER_OF(item, struct household, item);
    struct household *household = calloc(1, sizeof *household);
    if (household) {
        char *room = household->key;
        table_add(clients, &household->item, span_place(key, &room));
    }
    return household;
}

struct household *census_enter_household(struct census *census, const struct address *client,
                                         size_t limit, bool *is_full) {
    struct span key = {(const char *)client->bytes,
                       client->family == ADDRESS_V6 ? IPV6_KEY_SIZE : IPV4_KEY_SIZE};
    pthread_mutex_lock(&census->lock);
    struct household *household = find_or_add(&census->clients, key);
    bool has_room = household && household->count < limit;
    if (has_room)
        household->count++;
    pthread_mutex_unlock(&census->lock);
    *is_full = household && !has_room;
    return has_room ? household : NULL;
}

void census_leave_household(struct census *census, struct household *household) {
    if (!household)
        return;
    pthread_mutex_lock(&census->lock);
    bool is_empty = --household->count == 0;
    if (is_empty)
        table_remove(&census->clients, &household->item);
    pthread_mutex_unlock(&census->lock);
    if (is_empty)
        free(household);
}
