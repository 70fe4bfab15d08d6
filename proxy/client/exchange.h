/* The state of one request, shared by the files that hold its stages. proxy/client/request.c has
 * the table of them, and the teardown. */
#ifndef PROXY_CLIENT_EXCHANGE_H
#define PROXY_CLIENT_EXCHANGE_H

#include "cache/lookup.h"
#include "proxy/client/connection.h"
#include "proxy/client/delivery.h"
#include "proxy/tunnel/tunnel.h"
#include "proxy/upstream/fetch.h"

#define CONTENT_TYPE_LIMIT 80 /* as it is logged */

enum request_stage {
    REQUEST_READ_HEAD,
    REQUEST_AUTHORIZE,
    REQUEST_LOG_IN,
    REQUEST_ERRAND,
    REQUEST_STREAM, /* a local request whose answer goes on */
    REQUEST_LOOKUP,
    REQUEST_RECHECK,   /* may this client have what was found? */
    REQUEST_HOLD_BACK, /* its fetch could add to a long backlog of removals */
    REQUEST_AWAIT_FETCH,
    REQUEST_FALL_BACK, /* the origin has failed: is there something stale that will do? */
    REQUEST_PREPARE,
    REQUEST_DELIVER, /* from the cache */
    REQUEST_RELAY,   /* from the origin */
    REQUEST_INTERCEPT,
    REQUEST_TUNNEL,
    REQUEST_FAIL,
    REQUEST_FLUSH,
};

/* Where the response came from. */
enum provenance {
    FROM_LARDER,
    FROM_CACHE,
    FROM_CACHE_AFTER_FAILURE,
    FROM_ORIGIN,
    FROM_CACHE_CONFIRMED, /* by the origin, just now */
};

/* What it is counted as. */
enum request_kind { KIND_UNSETTLED, KIND_PROXIED, KIND_LOCAL, KIND_INTERCEPTED };

/* What has been put on the wire. */
struct reply {
    int status; /* 0 until the final head is written */
    bool closes;
    bool ends_by_closing;
    bool mirrors_close;  /* its body ends as the origin's does, with close_notify or without */
    bool is_unvalidated; /* a stale copy is there, but may not be used: the error is a 504 */
    uint8_t content_type_length;
    char content_type[CONTENT_TYPE_LIMIT];
};

struct request {
    /* What is left from the last request that had this memory, and is not cleared. */
    struct link spare_link;
    struct buffer url_text, spare_output;
    struct url last_url; /* in `url_text`, until that is written again */
    struct stopwatch stopwatch;

    enum request_stage stage;
    struct connection *connection;
    struct desk *desk;
    struct wire *wire;
    const struct client_options *options;
    struct config_ref *config; /* this and the options are NULL while it is an open tunnel */
    struct timer timer;
    struct timer hang_up_timer;
    uint64_t sent_before, sent_counted;

    struct http_parse parse;
    struct http_head *head;
    struct url url;
    struct login *login;

    struct lookup lookup;
    unsigned restarts;
    struct fetch *fetch;
    struct http_head *fetched; /* the head that this request's own fetch got */
    struct address peer;
    enum provenance provenance;
    enum reason refusal;
    struct delivery delivery;
    struct interception *interception;
    struct tunnel *tunnel;
    struct local_request local;

    struct reply reply;
    bool is_counted, is_cut_short, is_read_whole;
    bool peer_is_parent, owes_reason;
    enum request_kind kind;
    struct failure failure; /* last, so that its text need not be cleared */
};

static inline enum step request_enter(struct request *request, enum request_stage stage) {
    request->stage = stage;
    if (request->timer.alarm || request->timer.expired)
        timer_stop(&request->timer);
    return STEP_CONTINUE;
}

static inline enum step request_fail(struct request *request, enum cause cause) {
    failure_set(&request->failure, cause);
    return request_enter(request, REQUEST_FAIL);
}

static inline enum step request_fail_for_memory(struct request *request) {
    failure_out_of_memory(&request->failure);
    return request_enter(request, REQUEST_FAIL);
}

/* For a stage that waits for the client to read. */
static inline enum step request_await_client(struct request *request, bool has_progressed) {
    if (request->timer.expired && !has_progressed)
        return request_fail(request, CAUSE_CLIENT_STALLED);
    if (has_progressed || !timer_is_running(&request->timer))
        timer_start(&request->timer, request->options->upstream.transfer_timeout);
    return STEP_WAIT;
}

/* For a request that may last for days, and would keep its configuration in memory as long. */
static inline void request_drop_options(struct request *request) {
    config_ref_release(request->config);
    request->config = NULL;
    request->options = NULL;
}

static inline void request_take_options(struct request *request) {
    struct config_ref *held = request->config;
    request->config = config_ref_hold(request->desk->config);
    request->options = request->desk->options;
    config_ref_release(held);
}

/* What the sentence of a failure calls it. */
static inline struct span request_destination(const struct request *request) {
    enum cause cause = request->failure.cause;
    bool is_about_name =
        cause == CAUSE_NAME_NOT_FOUND || cause == CAUSE_DNS_FAILED || cause == CAUSE_DNS_TIMEOUT;
    return is_about_name ? request->url.host : request->url.authority;
}

static inline struct route request_route(const struct request *request) {
    return (struct route){request->url, request->connection->client, &request->options->upstream,
                          request->head};
}

#endif
