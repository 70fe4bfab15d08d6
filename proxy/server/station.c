#include "proxy/server/station.h"

#include "core/log.h"
#include "core/thread.h"
#include "proxy/admin/routes.h"
#include "proxy/client/reception.h"

/* With the system's servers, a reload is also the way to empty the DNS cache. */
static bool keeps_dns(const struct dns_options *before, const struct dns_options *after) {
    if (!after->server_count || before->server_count != after->server_count)
        return false;
    for (size_t i = 0; i < after->server_count; i++)
        if (!address_same_host(&before->servers[i], &after->servers[i]) ||
            before->servers[i].port != after->servers[i].port)
            return false;
    return before->timeout == after->timeout;
}

static void on_handover(struct letter *letter) {
    struct station *station = OWNER_OF(letter, struct station, handover.letter);
    struct handover *handover = &station->handover;
    const struct snapshot *snapshot = handover->snapshot;
    const struct settings *settings = snapshot->settings;
    if (station->has_old_dns || !keeps_dns(&station->snapshot->dns, &snapshot->dns))
        station->has_old_dns = !dns_resolver_configure(station->upstream.resolver, &snapshot->dns);
    expiry_queue_set_delay(&station->upstream.pool.idle, settings->origin_idle_timeout);
    access_log_redirect(&station->desk.log, handover->logger, settings->access_log_format);
    station->snapshot = snapshot;
    reception_reconfigure(&station->desk, &snapshot->client, handover->lease);
    reactor_post(handover->sender, &handover->receipt);
}

static void on_stop(struct letter *letter) {
    reactor_stop(&OWNER_OF(letter, struct station, stop)->reactor);
}

static bool shed(struct upstream *upstream) {
    return reception_shed(&OWNER_OF(upstream, struct station, upstream)->desk);
}

static void *run(void *argument) {
    struct station *station = argument;
    reactor_run(&station->reactor);
    return NULL;
}

static bool open_station(struct station *station, struct snapshot *snapshot,
                         const struct overview *overview, struct logger *access_logger) {
    struct reactor *reactor = &station->reactor;
    struct upstream *upstream = &station->upstream;
    struct desk *desk = &station->desk;
    if (!reactor_init(reactor) || !(desk->lease = snapshot_lease(snapshot)))
        return false;
    station->snapshot = snapshot;
    station->admin = (struct admin){overview, desk};
    desk->reactor = upstream->reactor = reactor;
    desk->upstream = upstream;
    desk->workers = upstream->workers = overview->workers;
    desk->census = overview->census;
    desk->options = &snapshot->client;
    desk->serve = routes_serve;
    desk->serve_context = &station->admin;
    reception_open(desk, overview->broadcast);
    access_log_redirect(&desk->log, access_logger, snapshot->settings->access_log_format);
    upstream->shed = shed;
    upstream->cache = &station->cache;
    list_init(&upstream->loose_fetches);
    pipe_pool_init(&upstream->pipes, reactor);
    station->is_open = true;
    return pool_init(&upstream->pool, reactor, snapshot->settings->origin_idle_timeout) &&
           cache_handle_init(&station->cache, overview->cache, reactor);
}

bool station_start(struct station *station, struct snapshot *snapshot,
                   const struct overview *overview, struct logger *access_logger) {
    station->stop.open = on_stop;
    bool is_ready = open_station(station, snapshot, overview, access_logger);
    if (is_ready &&
        !(station->upstream.resolver = dns_resolver_new(&station->reactor, &snapshot->dns)))
        return false;
    station->is_running = is_ready && thread_start(&station->thread, "reactor", run, station);
    if (!station->is_running)
        log_error("a thread could not be started: memory or descriptors ran out");
    return station->is_running;
}

void station_hand_over(struct station *station) {
    station->handover.letter.open = on_handover;
    reactor_post(&station->reactor, &station->handover.letter);
}

void station_stop(struct station *station) {
    if (station->is_running) {
        reactor_post(&station->reactor, &station->stop);
        pthread_join(station->thread, NULL);
    }
    if (!station->is_open)
        return;
    reception_close(&station->desk);

    pool_free(&station->upstream.pool);
    pipe_pool_free(&station->upstream.pipes);
    dns_resolver_free(station->upstream.resolver);
    reactor_drain(&station->reactor); /* or the writer might wait for its last read transaction */
}

void station_free(struct station *station) {
    if (station->is_open)
        reactor_drain(&station->reactor);
    cache_handle_free(&station->cache);
    if (station->stop.open)
        reactor_free(&station->reactor);
}
