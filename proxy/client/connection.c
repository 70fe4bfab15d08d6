#include "proxy/client/connection.h"

#include <stdlib.h>

#define LINGER_LIMIT (30 * SECOND)
#define DISCARDS_PER_TURN 4

void connection_set_busy(struct connection *connection) {
    expiry_stop(&connection->place);
    list_append(&connection->desk->busy, &connection->place.link);
}

void connection_await_request(struct connection *connection) {
    struct wire *wire = &connection->wire;
    wire_rest(wire);
    expiry_start(&connection->desk->idle, &connection->place);
    if (wire->stream.readable || buffer_length(&wire->input))
        reactor_schedule(connection->desk->reactor, &connection->task);
}

/* IO_WAIT if the client has not closed yet. */
static enum io discard_input(struct connection *connection) {
    struct stream *stream = &connection->wire.stream;
    for (unsigned i = 0; i < DISCARDS_PER_TURN; i++) {
        size_t count;
        enum io outcome =
            plain_transport.read(stream, stream->reactor->scratch, REACTOR_SCRATCH_SIZE, &count);
        if (outcome != IO_DONE)
            return outcome;
        expiry_start(&connection->desk->lingering, &connection->place);
    }
    reactor_schedule(stream->reactor, &connection->task);
    return IO_WAIT;
}

void connection_linger(struct connection *connection) {
    struct stream *stream = &connection->wire.stream;
    int64_t now = reactor_now(stream->reactor);
    if (!connection->linger_until) {
        connection->linger_until = now + LINGER_LIMIT;
        buffer_free(&connection->wire.input);
        stream->transport->shut_output(stream);
        expiry_start(&connection->desk->lingering, &connection->place);
    }
    if (now >= connection->linger_until || discard_input(connection) != IO_WAIT)
        connection_close(connection);
}

void connection_close(struct connection *connection) {
    connection->desk->connection_count -= !connection->is_on_admin_port;
    expiry_stop(&connection->place);
    task_cancel(&connection->task);
    uplink_close(connection->pinned);
    wire_close(&connection->wire);
    free(connection->enclosure);
    free(connection);
}
