/* A reactor, its thread, and everything that lives on it. These are for the main thread. */
#ifndef PROXY_SERVER_STATION_H
#define PROXY_SERVER_STATION_H

#include "proxy/admin/admin.h"
#include "proxy/server/snapshot.h"

struct station {
    _Alignas(64) struct reactor reactor; /* no cache line is shared with another station */
    struct cache_handle cache;
    struct upstream upstream;
    struct desk desk;
    struct admin admin;

    pthread_t thread;
    bool is_open, is_running;
    struct letter drain, stop;
};

/* Sets a zeroed station up and starts its thread. If that fails, it has logged why, and the last
 * two functions are still due. */
bool station_start(struct station *station, struct snapshot *snapshot,
                   const struct overview *overview, struct logger *access_logger);
void station_drain(struct station *station);
/* Ends every connection and fetch, and waits for the thread. */
void station_stop(struct station *station);
/* Once every station and the cache have stopped. */
void station_free(struct station *station);

#endif
