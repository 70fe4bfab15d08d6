#include "proxy/client/connection.h"

#include <stdlib.h>

#define LINGER_LIMIT (30 * SECOND)
#define DISCARDS_PER_TURN 4
#define SHED_SEARCH_LIMIT 64

void connection_set_busy(struct connection *connection) {
    expiry_start(&connection->desk->newly_busy, &connection->place);
}

void connection_vacate(struct connection *connection) {
    struct connection_limits *limits = connection->desk->limits;
    if (connection->has_seat)
        connection_limits_leave_port(limits, connection->is_on_admin_port);
    connection_limits_leave_client(limits, connection->client_count);
    connection->has_seat = false;
    connection->client_count = NULL;
}

bool connection_shed(struct expiry_queue *queue, int64_t age, const bool *is_on_admin_port) {
    unsigned seen = 0;
    LIST_EACH (link, &queue->items) {
        struct connection *connection = OWNER_OF(link, struct connection, place.link);
        struct desk *desk = connection->desk;
        if (++seen > SHED_SEARCH_LIMIT ||
            reactor_now(desk->reactor) - connection->place.since < age)
            break;
        if (connection->wire.sock.readable || buffer_length(&connection->wire.input) ||
            (is_on_admin_port && *is_on_admin_port != connection->is_on_admin_port))
            continue;
        traffic_count(&desk->traffic, TRAFFIC_SHED_CONNECTIONS);
        connection_close(connection);
        return true;
    }
    return false;
}

void connection_await_request(struct connection *connection) {
    struct wire *wire = &connection->wire;
    wire_rest(wire);
    expiry_start(&connection->desk->idle, &connection->place);
    if (buffer_length(&wire->input))
        traffic_count(&connection->desk->traffic, TRAFFIC_PIPELINED);
    if (wire->sock.readable || buffer_length(&wire->input))
        reactor_schedule(connection->desk->reactor, &connection->task);
}

/* IO_WAIT if the client has not closed yet. */
static enum io discard_input(struct connection *connection) {
    struct sock *sock = &connection->wire.sock;
    for (unsigned i = 0; i < DISCARDS_PER_TURN; i++) {
        size_t count;
        enum io outcome =
            plain_transport.read(sock, sock->reactor->scratch, REACTOR_SCRATCH_SIZE, &count);
        if (outcome != IO_DONE)
            return outcome;
        expiry_start(&connection->desk->lingering, &connection->place);
    }
    reactor_schedule(sock->reactor, &connection->task);
    return IO_WAIT;
}

void connection_linger(struct connection *connection) {
    struct sock *sock = &connection->wire.sock;
    int64_t now = reactor_now(sock->reactor);
    if (!connection->linger_until) {
        connection->linger_until = now + LINGER_LIMIT;
        buffer_free(&connection->wire.input);
        (sock->is_spoiled ? &plain_transport : sock->transport)->shut_output(sock);
        expiry_start(&connection->desk->lingering, &connection->place);
    }
    if (now >= connection->linger_until || discard_input(connection) != IO_WAIT)
        connection_close(connection);
}

void connection_close(struct connection *connection) {
    connection_vacate(connection);
    connection->desk->refused_count -= connection->is_refused;
    connection->desk->connection_count -= !connection->is_on_admin_port;
    expiry_stop(&connection->place);
    task_cancel(&connection->task);
    origin_connection_close(connection->pinned);
    wire_close(&connection->wire);
    free(connection->enclosure);
    free(connection);
}
