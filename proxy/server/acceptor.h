/* The listening sockets. Each new connection goes to the desk that has the fewest. Main thread. */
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
    int64_t warned_at;
    /* Descriptors that are held so that the admin port can have them when there are no others. */
    int spares[ACCEPTOR_SPARE_LIMIT];
    size_t spare_count;
};

/* Logs one plain sentence if it fails. */
bool acceptor_bind(struct acceptor *acceptor, const struct endpoints *endpoints, bool is_admin);
/* Begins to accept, and logs where. The desks must outlast the acceptor. */
bool acceptor_start(struct acceptor *acceptor, struct reactor *reactor, struct desk **desks,
                    size_t desk_count);
/* Takes in the connections that are waiting, and closes the proxy port. */
void acceptor_drain(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor);

#endif
