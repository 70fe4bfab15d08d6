#include "proxy/upstream/upload.h"

#include "proxy/upstream/forward.h"

enum step upload_begin(struct fetch *fetch) {
    const struct http_head *request = fetch->order.request;
    struct origin_connection *connection = fetch->connection;
    fetch->peer = connection->peer;
    connection->wire.sock.task = &fetch->task;
    connection->is_logged_in |= http_authenticates_connection(request);
    forward_write_head(&connection->wire.output, request, &fetch->order.route,
                       origin_connection_reader(connection, &fetch->order.route),
                       fetch->order.cache_fetch);
    connection->wire.is_chunking = request->framing == HTTP_CHUNKED;
    struct http_body body;
    if (connection->wire.output.failed || !http_body_begin(&body, request))
        return fetch_fail_for_memory(fetch);
    relay_begin(&fetch->upload,
                request->framing == HTTP_NO_BODY ? &connection->wire : fetch->order.client,
                &connection->wire, body, &fetch->upstream->pipes);
    fetch->was_sent = true;
    fetch->parent_asked_at = 0;
    fetch->head_end = connection->wire.sent + buffer_length(&connection->wire.output);
    timer_start(&fetch->timer, fetch_options(fetch)->response_timeout);
    return fetch_enter(fetch, FETCH_AWAIT_HEAD);
}

/* A client that was never told to continue is not the one that is late, unless it has begun. */
static bool awaits_client(const struct fetch *fetch) {
    bool awaits_leave = http_has(fetch->order.request, HTTP_EXPECT) && !fetch->interim_count &&
                        fetch->connection->wire.sent <= fetch->head_end;
    return fetch->upload.state == RELAY_AWAITS_SENDER && !awaits_leave;
}

/* Once the origin has answered, the two may converse at any pace. */
static bool upload_keeps_pace(struct fetch *fetch, uint64_t bytes) {
    const struct upstream_options *options = fetch_options(fetch);
    return fetch->response || !relay_is_running(&fetch->upload) ||
           pace_keep(&fetch->upload_pace, reactor_now(fetch->upstream->reactor), bytes,
                     awaits_client(fetch), options->min_upload_rate, options->transfer_timeout);
}

bool upload_pump(struct fetch *fetch) {
    const struct upstream_options *options = fetch_options(fetch);
    struct relay *upload = &fetch->upload;
    uint64_t sent = fetch->connection->wire.sent;
    if (relay_pump(upload))
        timer_start(&fetch->timer, fetch->response || relay_is_running(upload)
                                       ? options->transfer_timeout
                                       : options->response_timeout);
    fetch->has_all_of_request = http_body_ended(&upload->body);
    if (upload->state == RELAY_MALFORMED)
        failure_describe(&fetch->failure, CAUSE_BAD_REQUEST, "its chunked body is malformed");
    else if (upload->state == RELAY_CUT_SHORT)
        failure_describe(&fetch->failure, CAUSE_BAD_REQUEST, "its body broke off");
    else if (!upload_keeps_pace(fetch, fetch->connection->wire.sent - sent))
        failure_describe(&fetch->failure, CAUSE_REQUEST_TIMEOUT,
                         "its body came more slowly than min-upload-rate");
    return !fetch->failure.cause;
}

enum cause upload_whose_delay(const struct fetch *fetch) {
    return awaits_client(fetch) ? CAUSE_REQUEST_TIMEOUT : CAUSE_RESPONSE_TIMEOUT;
}
