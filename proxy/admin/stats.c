#include "proxy/admin/stats.h"

#include "core/clock.h"
#include "proxy/admin/json.h"

/* These return non-zero if memory ran out, as Jansson does. */

static int set_number(json_t *object, const char *name, uint64_t number) {
    return json_object_set_new(object, name, json_integer((json_int_t)number));
}

static int add_traffic(json_t *stats, const struct overview *overview) {
    static const char *const names[] = {
#define X(id, name, help) name,
        TRAFFIC_COUNTERS(X)
#undef X
    };
    int failed = 0;
    for (size_t which = 0; which < TRAFFIC_COUNTER_COUNT; which++) {
        uint64_t sum = 0;
        for (size_t i = 0; i < overview->desk_count; i++)
            sum += counter_get(&overview->desks[i]->traffic.counts[which]);
        failed |= set_number(stats, names[which], sum);
    }
    return failed;
}

static int add_reasons(json_t *stats, const struct overview *overview) {
    json_t *reasons = json_object();
    int failed = 0;
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        uint64_t sum = 0;
        for (size_t i = 0; i < overview->desk_count; i++)
            sum += counter_get(&overview->desks[i]->traffic.reasons[reason]);
        failed |= set_number(reasons, reason_name(reason), sum);
    }
    return failed | json_object_set_new(stats, "miss_reasons", reasons);
}

static int add_reactors(json_t *stats, const struct overview *overview) {
    json_t *reactors = json_array();
    uint64_t connections = 0;
    int failed = 0;
    for (size_t i = 0; i < overview->desk_count; i++) {
        const struct desk *desk = overview->desks[i];
        size_t count = desk->connection_count;
        json_t *reactor = json_object();
        connections += count;
        failed |=
            set_number(reactor, "requests", counter_get(&desk->traffic.counts[TRAFFIC_REQUESTS]));
        failed |= set_number(reactor, "connections", count);
        failed |= json_array_append_new(reactors, reactor);
    }
    failed |= set_number(stats, "connections", connections);
    return failed | json_object_set_new(stats, "reactors", reactors);
}

static int add_cache(json_t *stats, struct cache *cache) {
    struct store_figures store;
    store_figures(cache->store, &store);
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"objects", store.objects},       {"bytes", store.bytes},
        {"disk_bytes", store.disk_bytes}, {"capacity", store.capacity},
        {"stored", store.stored},         {"evicted", store.evicted},
        {"damaged", store.damaged},       {"write_failures", store.write_failures},
        {"cold_reads", store.cold_reads}, {"fills", registry_commons(cache->registry)->count},
        {"waiting", cache->waiting},
    };
    int failed = 0;
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        failed |= set_number(stats, figures[i].name, figures[i].value);
    return failed;
}

enum step stats_serve(struct admin *admin, struct errand *errand, struct query *query) {
    (void)query;
    const struct overview *overview = admin->overview;
    json_t *stats = json_object();
    errand->body.failed =
        set_number(stats, "uptime", (uint64_t)((clock_steady() - overview->started) / SECOND)) ||
        add_traffic(stats, overview) || add_cache(stats, overview->cache) ||
        add_reactors(stats, overview) || add_reasons(stats, overview);
    return json_answer(errand, 200, stats);
}
