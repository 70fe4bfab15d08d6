/* The state of one fetch, shared by the files that hold its stages. proxy/upstream/fetch.c has the
 * table of them, and the teardown. */
#ifndef PROXY_UPSTREAM_FETCH_STATE_H
#define PROXY_UPSTREAM_FETCH_STATE_H

#include "cache/cache_fetch.h"
#include "core/config_ref.h"
#include "proxy/upstream/dial.h"
#include "proxy/upstream/redirect.h"
#include "proxy/wire/pace.h"
#include "proxy/wire/relay.h"

struct fetch_order {
    struct route route;
    struct config_ref *config; /* on the route's options */
    struct http_head *request;
    struct cache_fetch *cache_fetch; /* taken over, even on failure; may be NULL */
    bool follows_redirects;          /* the route and the request then change as it goes */

    struct task *driver; /* this and the rest are NULL for a fetch in the background */
    struct wire *client;
    struct origin_connection **pinned; /* where the client keeps a connection that is logged in */
};

enum fetch_stage {
    FETCH_DIAL,
    FETCH_SEND,
    FETCH_AWAIT_HEAD,
    FETCH_HOLD, /* a response that is not stored waits for fetch_pass_on */
    FETCH_RELAY,
    FETCH_FEED,
    FETCH_DONE,
};

struct fetch {
    /* What the driver may read. */
    enum fetch_stage stage;
    struct failure failure;
    struct address peer;
    struct http_head *interim;  /* a 1xx, until the next fetch_advance, which is due at once */
    struct http_head *response; /* the final head, or a 101 */
    enum cache_fetch_verdict verdict;
    enum reason refusal;
    bool has_all_of_request;
    struct redirects redirects;

    struct upstream *upstream;
    struct fetch_order order;
    struct task task;
    struct timer timer, parent_timer, unattended_timer;
    struct waker waker;
    struct link link;
    struct dial *dial;
    struct origin_connection *connection;
    struct http_parse parse;
    struct relay upload, download;
    struct pace upload_pace;
    uint64_t head_end;     /* the wire's count of bytes sent, once the head has gone */
    struct http_body body; /* while it is fed */
    unsigned interim_count;
    unsigned failed_parents; /* a bit for each */
    bool was_sent, is_retry, had_copy;
    int64_t fed_at, parent_asked_at;
    int64_t unattended_since; /* when it was first without a client; 0 if it never was */
    uint64_t unattended_bytes;
};

static inline enum step fetch_enter(struct fetch *fetch, enum fetch_stage stage) {
    fetch->stage = stage;
    return STEP_CONTINUE;
}

static inline enum step fetch_fail(struct fetch *fetch, enum cause cause) {
    failure_set(&fetch->failure, cause);
    return fetch_enter(fetch, FETCH_DONE);
}

static inline enum step fetch_fail_for_memory(struct fetch *fetch) {
    failure_out_of_memory(&fetch->failure);
    return fetch_enter(fetch, FETCH_DONE);
}

static inline const struct upstream_options *fetch_options(const struct fetch *fetch) {
    return fetch->order.route.options;
}

#endif
