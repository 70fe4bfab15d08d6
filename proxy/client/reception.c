#include "proxy/client/reception.h"

#include <stdlib.h>
#include <unistd.h>

#include "proxy/client/request.h"

#define LINGER_SILENCE (2 * SECOND)

struct arrival_notice {
    struct letter letter;
    struct desk *desk;
    int fd;
    struct address client;
    bool is_on_admin_port;
};

static void run_connection(struct task *task) {
    struct connection *connection = OWNER_OF(task, struct connection, task);
    if (connection->linger_until)
        connection_linger(connection);
    else if (connection->request || connection->wire.stream.readable ||
             buffer_length(&connection->wire.input))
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
    if (stream_open(&connection->wire.stream, desk->reactor, notice->fd, &connection->task))
        expiry_start(&desk->unused, &connection->place);
    else
        connection_close(connection);
}

static void open_notice(struct letter *letter) {
    struct arrival_notice *notice = OWNER_OF(letter, struct arrival_notice, letter);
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
    reactor_post(desk->reactor, &notice->letter);
}

static void close_expired(struct expiry *place) {
    connection_close(OWNER_OF(place, struct connection, place));
}

void reception_open(struct desk *desk, struct broadcast *broadcast) {
    expiry_queue_init(&desk->unused, desk->reactor, desk->options->head_timeout, close_expired);
    expiry_queue_init(&desk->idle, desk->reactor, desk->options->idle_timeout, close_expired);
    expiry_queue_init(&desk->lingering, desk->reactor, LINGER_SILENCE, close_expired);
    list_init(&desk->busy);
    access_log_init(&desk->log, desk->reactor, broadcast);
    top_hosts_init(&desk->traffic.hosts);
}

void reception_reconfigure(struct desk *desk, const struct client_options *options,
                           struct lease *lease) {
    lease_release(desk->lease);
    desk->lease = lease;
    desk->options = options;
    expiry_queue_set_delay(&desk->unused, options->head_timeout);
    expiry_queue_set_delay(&desk->idle, options->idle_timeout);
}

/* One last look, which serves a request that has just arrived and closes the connection if none
 * has.
 */
static void look_for_last_requests(struct expiry_queue *queue) {
    LIST_EACH (link, &queue->items) {
        struct connection *connection = OWNER_OF(link, struct connection, place.link);
        connection->wire.stream.readable = true;
        reactor_schedule(connection->desk->reactor, &connection->task);
    }
}

void reception_drain(struct desk *desk) {
    desk->is_draining = true;
    look_for_last_requests(&desk->unused);
    look_for_last_requests(&desk->idle);
}

void reception_close(struct desk *desk) {
    for (struct link *link; (link = list_shift(&desk->busy));)
        request_abort(OWNER_OF(link, struct connection, place.link));
    expiry_queue_empty(&desk->unused);
    expiry_queue_empty(&desk->idle);
    expiry_queue_empty(&desk->lingering);
    request_free_spare(desk);
    access_log_free(&desk->log);
    lease_release(desk->lease);
}
