#include "proxy/server/station.h"

#include "core/log.h"
#include "core/thread.h"
#include "proxy/admin/routes.h"
#include "proxy/client/reception.h"
#include "proxy/upstream/fetch.h"

static void on_drain(struct letter *letter) {
    reception_drain(&OWNER_OF(letter, struct station, drain)->desk);
}

static void on_stop(struct letter *letter) {
    reactor_stop(&OWNER_OF(letter, struct station, stop)->reactor);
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
    station->admin = (struct admin){overview, desk};
    desk->reactor = upstream->reactor = reactor;
    desk->upstream = upstream;
    desk->workers = upstream->workers = overview->workers;
    desk->options = &snapshot->client;
    desk->serve = routes_serve;
    desk->serve_context = &station->admin;
    reception_open(desk, overview->broadcast);
    access_log_redirect(&desk->log, access_logger, snapshot->settings->access_log_format);
    upstream->cache = &station->cache;
    list_init(&upstream->loose_fetches);
    station->is_open = true;
    return pool_init(&upstream->pool, reactor, snapshot->settings->origin_idle_timeout) &&
           cache_handle_init(&station->cache, overview->cache, reactor);
}

bool station_start(struct station *station, struct snapshot *snapshot,
                   const struct overview *overview, struct logger *access_logger) {
    station->drain.open = on_drain;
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

void station_drain(struct station *station) {
    reactor_post(&station->reactor, &station->drain);
}

void station_stop(struct station *station) {
    if (station->is_running) {
        reactor_post(&station->reactor, &station->stop);
        pthread_join(station->thread, NULL);
    }
    if (!station->is_open)
        return;
    reception_close(&station->desk);
    fetch_stop_all(&station->upstream);
    pool_free(&station->upstream.pool);
    pipe_pool_free(&station->upstream.pipes);
    dns_resolver_free(station->upstream.resolver);
}

void station_free(struct station *station) {
    if (station->is_open)
        reactor_drain(&station->reactor);
    cache_handle_free(&station->cache);
    if (station->stop.open)
        reactor_free(&station->reactor);
}
