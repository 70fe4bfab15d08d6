/* The listening sockets. Each new connection goes to the desk that has the fewest.
 *
 * The functions are for the main thread, which also does the accepting, unless there is only one
 * desk. That one accepts for itself, which spares two threads the waking of each other. */
#ifndef PROXY_SERVER_ACCEPTOR_H
#define PROXY_SERVER_ACCEPTOR_H

#include "conf/endpoints.h"
#include "proxy/client/desk.h"

#define ACCEPTOR_SPARE_LIMIT 4

struct listener {
    struct acceptor *acceptor;
    struct event event;
    struct address address; /* with the port that it got */
    int fd;                 /* -1 once closed */
    bool is_admin;
};

/* A zeroed one has no listeners. */
struct acceptor {
    struct listener listeners[2 * ENDPOINT_LIMIT];
    size_t count;

    struct reactor *reactor;
    struct desk **desks;
    size_t desk_count, turn;
    struct timer pause;
    struct task resume;
    struct message start, drain, close;
    atomic_bool has_drained;
    int64_t warned_at;
    /* Descriptors that are held so that the admin port can have them when there are no others. */
    int spares[ACCEPTOR_SPARE_LIMIT];
    size_t spare_count;
};

/* Logs one plain sentence if it fails. */
bool acceptor_bind(struct acceptor *acceptor, const struct endpoints *endpoints, bool is_admin);
/* Begins to accept, and logs where. The desks must outlast the acceptor. */
void acceptor_start(struct acceptor *acceptor, struct reactor *main_reactor, struct desk **desks,
                    size_t desk_count);
/* Soon takes in the connections that are waiting, closes the proxy port, asks the desks to drain
 * and sets `has_drained`. Once only. */
void acceptor_drain(struct acceptor *acceptor);
/* No socket reaches a desk after a message that is posted from now on. */
void acceptor_close(struct acceptor *acceptor);

#endif
