/* A client's connection, which carries one request at a time. It is kept small, because most are
 * idle: a timer and buffers come only with a request. */
#ifndef PROXY_CLIENT_CONNECTION_H
#define PROXY_CLIENT_CONNECTION_H

#include "proxy/client/desk.h"

/* What an intercepted CONNECT has settled for all the requests inside it. */
struct enclosure {
    struct url origin;
    struct span credentials; /* its Proxy-Authorization */
};

struct connection {
    struct wire wire;
    struct task task;
    struct desk *desk;
    struct expiry place; /* in one of the desk's queues, or by its link, in the busy list */
    struct request *request;
    struct origin_connection
        *pinned;                 /* a connection to an origin that this client has logged in to */
    struct enclosure *enclosure; /* NULL unless it is intercepted */
    struct client_count *client_count; /* NULL unless the census counts it for its client */
    struct address client;
    bool is_on_admin_port;
    bool has_seat; /* the census counts it for its port */
    bool is_refused;
    bool awaits_preamble;
    bool is_anonymous;    /* its balancer named no client, so `client` is the balancer */
    int64_t linger_until; /* 0 unless it is closing */
};

void connection_set_busy(struct connection *connection);
/* Takes it out of the census. */
void connection_vacate(struct connection *connection);
/* Closes the oldest in the queue that has been silent for `age` and has no request coming in. With
 * `is_on_admin_port`, it must be on that port. False if none of the first few will do. */
bool connection_shed(struct expiry_queue *queue, int64_t age, const bool *is_on_admin_port);

/* These are for a connection that has no request, and all but the first may free it. */

void connection_await_request(struct connection *connection);
/* Stops sending, and discards input until the client closes too: to close on unread input would
 * reset the connection, and might destroy the response. Call it again when the task runs. */
void connection_linger(struct connection *connection);
void connection_close(struct connection *connection);

#endif
