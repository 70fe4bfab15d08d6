#include "proxy/client/reception.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxy/client/request.h"
#include "proxy/client/spares.h"
#include "proxy/client/tally.h"
#include "proxy/client/threshold.h"
#include "proxy/upstream/fetch.h"

#define LINGER_SILENCE (2 * SECOND)
#define RESET_CHECK_DELAY SECOND
#define SHED_BATCH 16
/* A new connection is given this long to send its request before it counts as idle. */
#define NEWCOMER_GRACE SECOND

struct arrival_notice {
    struct message message;
    struct desk *desk;
    int fd;
    struct address client;
    bool is_on_admin_port;
};

static bool has_work(const struct connection *connection) {
    return connection->request || connection->wire.sock.readable ||
           buffer_length(&connection->wire.input);
}

static void run_connection(struct task *task) {
    struct connection *connection = OWNER_OF(task, struct connection, task);
    if (connection->linger_until)
        connection_linger(connection);
    else if (connection->awaits_preamble ? threshold_read_preamble(connection)
                                         : has_work(connection))
        request_run(connection);
}

static void admit(const struct arrival_notice *notice) {
    struct desk *desk = notice->desk;
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        desk->connection_count -= !notice->is_on_admin_port;
        close(notice->fd);
        return;
    }
    *connection = (struct connection){.task.run = run_connection,
                                      .desk = desk,
                                      .client = notice->client,
                                      .is_on_admin_port = notice->is_on_admin_port};
    if (!sock_open(&connection->wire.sock, desk->reactor, notice->fd, &connection->task)) {
        connection_close(connection);
        return;
    }
    expiry_start(&desk->unused, &connection->place);
    threshold_admit(connection);
}

static void open_notice(struct message *message) {
    struct arrival_notice *notice = OWNER_OF(message, struct arrival_notice, message);
    admit(notice);
    free(notice);
}

void reception_send(struct desk *desk, int fd, const struct address *client,
                    bool is_on_admin_port) {
    struct arrival_notice *notice = malloc(sizeof *notice);
    if (!notice) {
        close(fd);
        return;
    }
    *notice = (struct arrival_notice){{.open = open_notice}, desk, fd, *client, is_on_admin_port};
    desk->connection_count += !is_on_admin_port;
    reactor_post(desk->reactor, &notice->message);
}

static bool shed_uplink(struct desk *desk) {
    bool is_shed = expiry_queue_expire_oldest(&desk->upstream->pool.idle);
    if (is_shed)
        traffic_count(&desk->traffic, TRAFFIC_SHED_CONNECTIONS);
    return is_shed;
}

/* Those that cost least to lose go first. */
bool reception_shed(struct desk *desk) {
    unsigned count = 0;
    while (count < SHED_BATCH &&
           (shed_uplink(desk) || connection_shed(&desk->unused, NEWCOMER_GRACE, NULL) ||
            connection_shed(&desk->idle, 0, NULL)))
        count++;
    return count > 0;
}

static void open_shed_order(struct message *message) {
    reception_shed(OWNER_OF(message, struct desk, shed_order));
}

void reception_ask_to_shed(struct desk *desk) {
    reactor_post(desk->reactor, &desk->shed_order);
}

static void close_expired(struct expiry *place) {
    connection_close(OWNER_OF(place, struct connection, place));
}

/* A reset that came together with the request has raised no event of its own. Most requests are
 * over too soon for it to be worth a system call. */
static void look_for_reset(struct expiry *place) {
    struct connection *connection = OWNER_OF(place, struct connection, place);
    list_append(&connection->desk->busy, &place->link);
    connection->wire.sock.readable = true;
    connection->wire.sock.is_drained = false;
    reactor_schedule(connection->desk->reactor, &connection->task);
}

void reception_open(struct desk *desk, struct broadcast *broadcast) {
    desk->upstream->report_context = desk;
    desk->upstream->report = tally_unattended;
    expiry_queue_init(&desk->unused, desk->reactor, desk->options->head_timeout, close_expired);
    expiry_queue_init(&desk->idle, desk->reactor, desk->options->idle_timeout, close_expired);
    expiry_queue_init(&desk->lingering, desk->reactor, LINGER_SILENCE, close_expired);
    expiry_queue_init(&desk->newly_busy, desk->reactor, RESET_CHECK_DELAY, look_for_reset);
    list_init(&desk->busy);
    spares_init(&desk->spares);
    desk->shed_order.open = open_shed_order;
    access_log_init(&desk->log, desk->reactor, broadcast);
    top_hosts_init(&desk->traffic.hosts);
}

void reception_reconfigure(struct desk *desk, const struct client_options *options,
                           struct config_ref *config) {
    config_ref_release(desk->config);
    desk->config = config;
    desk->options = options;
    expiry_queue_set_delay(&desk->unused, options->head_timeout);
    expiry_queue_set_delay(&desk->idle, options->idle_timeout);
}

/* One last look, which serves a request that has just arrived and closes the connection if none
 * has. */
static void look_for_last_requests(struct expiry_queue *queue) {
    LIST_EACH (link, &queue->items) {
        struct connection *connection = OWNER_OF(link, struct connection, place.link);
        connection->wire.sock.readable = true;
        reactor_schedule(connection->desk->reactor, &connection->task);
    }
}

static void open_drain_order(struct message *message) {
    struct desk *desk = OWNER_OF(message, struct desk, drain_order);
    desk->is_draining = true;
    look_for_last_requests(&desk->unused);
    look_for_last_requests(&desk->idle);
    LIST_EACH (link, &desk->busy) /* for the tunnels; newly busy ones will run soon enough */
        reactor_schedule(desk->reactor, &OWNER_OF(link, struct connection, place.link)->task);
}

void reception_ask_to_drain(struct desk *desk) {
    desk->drain_order.open = open_drain_order;
    reactor_post(desk->reactor, &desk->drain_order);
}

void reception_close(struct desk *desk) {
    expiry_queue_empty(&desk->newly_busy);
    for (struct link *link; (link = list_shift(&desk->busy));)
        request_abort(OWNER_OF(link, struct connection, place.link));
    expiry_queue_empty(&desk->unused);
    expiry_queue_empty(&desk->idle);
    expiry_queue_empty(&desk->lingering);
    fetch_stop_all(desk->upstream); /* which may log */
    spares_free(&desk->spares);
    access_log_free(&desk->log);
    config_ref_release(desk->config);
}
