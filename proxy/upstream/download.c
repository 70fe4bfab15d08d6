#include "proxy/upstream/download.h"

#include "cache/feed.h"
#include "proxy/upstream/upload.h"

#define READS_PER_TURN 8
#define STALL_CHECK_INTERVAL SECOND

enum step download_hold(struct fetch *fetch) {
    return fetch->order.driver ? STEP_WAIT : fetch_enter(fetch, FETCH_DONE);
}

/* A plain connection that closes has ended such a body in good order, so this one is TLS. */
static enum step fail_as_cut_short(struct fetch *fetch) {
    if (fetch->response->framing != HTTP_UNTIL_CLOSE || !fetch->connection->wire.sock.has_ended)
        return fetch_fail(fetch, CAUSE_TRUNCATED);
    if (fetch->stage == FETCH_FEED)
        feed_note_bare_close(fetch->order.cache_fetch->fill);
    return fetch_fail(fetch, CAUSE_NO_CLOSE_NOTIFY);
}

enum step download_relay(struct fetch *fetch) {
    if (relay_pump(&fetch->download))
        timer_start(&fetch->timer, fetch_options(fetch)->transfer_timeout);
    /* A client that is refused may well stop sending, and should still hear the rest. */
    bool is_accepted = fetch->response->status < 300;
    if (!upload_pump(fetch) && is_accepted)
        return fetch_enter(fetch, FETCH_DONE);
    fetch->failure.cause = CAUSE_NONE;
    bool is_late = fetch->timer.expired;
    switch (fetch->download.state) {
    case RELAY_DONE:
        /* A body that ends with the connection cannot end while the upload goes on. */
        if (is_accepted && fetch->response->persistent && !fetch->order.request->is_1_0 &&
            relay_is_running(&fetch->upload) && !is_late)
            return STEP_WAIT;
        return fetch_enter(fetch, FETCH_DONE);
    case RELAY_AWAITS_SENDER:
        return is_late ? fetch_fail(fetch, CAUSE_TRANSFER_TIMEOUT) : STEP_WAIT;
    case RELAY_AWAITS_RECEIVER:
        return is_late ? fetch_fail(fetch, CAUSE_CLIENT_STALLED) : STEP_WAIT;
    case RELAY_RECEIVER_GONE:
        return fetch_fail(fetch, CAUSE_CLIENT_GONE);
    case RELAY_CUT_SHORT:
    case RELAY_MALFORMED:
        break;
    }
    return fail_as_cut_short(fetch);
}

static enum step await_more(struct fetch *fetch, int64_t deadline, int64_t now) {
    timer_start(&fetch->timer, deadline - now);
    return STEP_WAIT;
}

enum step download_feed(struct fetch *fetch) {
    struct cache_fetch *cache_fetch = fetch->order.cache_fetch;
    int64_t now = reactor_now(fetch->upstream->reactor);
    for (unsigned reads = 0; reads < READS_PER_TURN; reads++) {
        size_t room = feed_room(cache_fetch->fill, now);

        if (!room) {
            fetch->fed_at = now;
            return await_more(fetch, now + STALL_CHECK_INTERVAL, now);
        }
        struct span content = SPAN("");
        enum wire_body outcome =
            http_body_ended(&fetch->body)
                ? WIRE_CONTENT
                : wire_read_body(&fetch->connection->wire, &fetch->body, room, &content);
        if (outcome == WIRE_STARVED) {
            int64_t late_at = fetch->fed_at + fetch_options(fetch)->transfer_timeout;
            return now >= late_at ? fetch_fail(fetch, CAUSE_TRANSFER_TIMEOUT)
                                  : await_more(fetch, late_at, now);
        }
        if (outcome != WIRE_CONTENT)
            return fail_as_cut_short(fetch);
        fetch->fed_at = now;
        bool is_last = http_body_ended(&fetch->body);
        if (!feed_add(cache_fetch->fill, content, is_last, cache_fetch->policy.max_object_size))
            return fetch_fail_for_memory(fetch);
        if (is_last)
            return fetch_enter(fetch, FETCH_DONE);
        wire_trim(&fetch->connection->wire); /* the first of the body came with the head */
    }
    reactor_schedule(fetch->upstream->reactor, &fetch->task);
    return STEP_WAIT;
}
