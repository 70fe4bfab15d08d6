#include "proxy/admin/events.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proxy/admin/guard.h"
#include "proxy/admin/json.h"

/* Only a write finds out that a listener has vanished. */
#define HEARTBEAT_INTERVAL (15 * SECOND)

struct listening {
    struct broadcast *broadcast;
    struct subscriber subscriber;
    struct timer heartbeat;
};

static enum step resume(struct local_request *local) {
    struct listening *listening = local->state;
    if (!guard_admits(local)) /* a reload has changed the token */
        return STEP_DONE;
    uint64_t dropped = broadcast_take(listening->broadcast, &listening->subscriber, &local->body);
    if (dropped)
        buffer_printf(&local->body, "event: dropped\ndata: {\"dropped\":%" PRIu64 "}\n\n", dropped);
    if (listening->heartbeat.expired) {
        buffer_add(&local->body, SPAN(": still here\n\n"));
        timer_start(&listening->heartbeat, HEARTBEAT_INTERVAL);
    }
    return STEP_WAIT;
}

static void finish(struct local_request *local) {
    struct listening *listening = local->state;
    broadcast_unsubscribe(listening->broadcast, &listening->subscriber);
    timer_stop(&listening->heartbeat);
    free(listening);
}

enum step events_serve(struct admin *admin, struct local_request *local, struct query *query) {
    (void)query;
    struct reactor *reactor = local->reactor;
    struct listening *listening = malloc(sizeof *listening);
    if (!listening)
        return json_answer(local, 503, NULL);
    listening->broadcast = admin->broadcast;
    if (!broadcast_subscribe(listening->broadcast, &listening->subscriber, reactor, local->wake)) {
        free(listening);
        return json_refuse(local, 503, "%d clients are listening already, which is the limit",
                           BROADCAST_SUBSCRIBER_LIMIT);
    }
    timer_init(&listening->heartbeat, reactor, local->wake);
    timer_start(&listening->heartbeat, HEARTBEAT_INTERVAL);
    local->status = 200;
    local->content_type = "text/event-stream";
    local->is_stream = true;
    local->state = listening;
    local->resume = resume;
    local->finish = finish;
    buffer_add(&local->body, SPAN(": listening\n\n"));
    return STEP_DONE;
}
