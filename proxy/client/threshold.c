#include "proxy/client/threshold.h"

#include "proxy/wire/proxy_protocol.h"

#define ADMIN_CONNECTION_LIMIT 512
/* Beyond this many on a desk, a refused connection is closed without waiting for it to read why. */
#define LINGERING_REFUSAL_LIMIT 256

struct refusal {
    enum traffic_counter counter;
    const char *status, *sentence;
};

static const struct refusal port_is_full = {
    TRAFFIC_REFUSED_CONNECTIONS, "503 Service Unavailable",
    "Larder has as many connections as max-connections allows."};
static const struct refusal admin_port_is_full = {TRAFFIC_REFUSED_ADMIN_CONNECTIONS,
                                                  "503 Service Unavailable",
                                                  "Larder's admin port has too many connections."};
static const struct refusal client_has_too_many = {
    TRAFFIC_REFUSED_CLIENT_CONNECTIONS, "429 Too Many Requests",
    "This address has as many connections as max-client-connections allows."};
static const struct refusal memory_ran_out = {
    TRAFFIC_REFUSED_CONNECTIONS, "503 Service Unavailable", "Larder has run out of memory."};
static const struct refusal proxy_protocol_is_invalid = {
    TRAFFIC_BAD_PROXY_HEADERS, "400 Bad Request",
    "This address is in proxy-protocol-from, and sent no valid PROXY protocol header."};

static bool refuse(struct connection *connection, const struct refusal *refusal) {
    struct desk *desk = connection->desk;
    traffic_count(&desk->traffic, refusal->counter);
    buffer_printf(&connection->wire.output,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s\n",
                  refusal->status, strlen(refusal->sentence) + 1, refusal->sentence);
    wire_flush(&connection->wire);
    connection_vacate(connection);
    connection->is_refused = true;
    if (++desk->refused_count <= LINGERING_REFUSAL_LIMIT)
        connection_linger(connection);
    else
        connection_close(connection);
    return false;
}

static bool enter_port(struct connection *connection) {
    struct desk *desk = connection->desk;
    bool is_admin = connection->is_on_admin_port;
    size_t limit = is_admin ? ADMIN_CONNECTION_LIMIT : desk->options->max_connections;
    connection->has_seat = connection_limits_enter_port(desk->limits, is_admin, limit) ||
                           (connection_shed(&desk->idle, 0, &is_admin) &&
                            connection_limits_enter_port(desk->limits, is_admin, limit));
    return connection->has_seat ||
           refuse(connection, is_admin ? &admin_port_is_full : &port_is_full);
}

static bool enter_household(struct connection *connection) {
    struct desk *desk = connection->desk;
    bool is_full;
    connection->client_count = connection_limits_enter_client(
        desk->limits, &connection->client, desk->options->max_client_connections, &is_full);
    return connection->client_count ||
           refuse(connection, is_full ? &client_has_too_many : &memory_ran_out);
}

void threshold_admit(struct connection *connection) {
    if (!enter_port(connection) || connection->is_on_admin_port)
        return;
    connection->awaits_preamble =
        address_list_has(connection->desk->options->balancers, &connection->client);
    if (!connection->awaits_preamble)
        enter_household(connection);
}

static bool take_preamble(struct connection *connection, const struct proxy_header *header) {
    buffer_consume(&connection->wire.input, header->length);
    connection->awaits_preamble = false;
    connection->is_anonymous = !header->client.family;
    /* The loopback of a balancer on another machine is not this machine's. */
    if (!connection->is_anonymous &&
        (!address_is_loopback(&header->client) || address_is_loopback(&connection->client)))
        connection->client = header->client;
    return enter_household(connection);
}

bool threshold_read_preamble(struct connection *connection) {
    struct wire *wire = &connection->wire;
    enum io outcome;
    while ((outcome = wire_read_more(wire, PROXY_PROTOCOL_LIMIT)) == IO_DONE) {
        struct proxy_header header;
        enum proxy_protocol_verdict verdict =
            proxy_protocol_parse(buffer_span(&wire->input), &header);
        if (verdict == PROXY_PROTOCOL_PARSED)
            return take_preamble(connection, &header);
        if (verdict == PROXY_PROTOCOL_INVALID)
            return refuse(connection, &proxy_protocol_is_invalid);
    }
    if (outcome != IO_WAIT || connection->desk->is_draining)
        connection_close(connection);
    return false;
}
