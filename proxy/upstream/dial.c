#include "proxy/upstream/dial.h"

#include <errno.h>
#include <stdlib.h>

/* RFC 8305, 8. */
#define RESOLUTION_DELAY 50
#define ATTEMPT_DELAY 250

enum { SIX, FOUR, FAMILY_COUNT };

enum dial_stage { DIAL_START, DIAL_RESOLVE, DIAL_CONNECT, DIAL_READY };

struct dial {
    enum dial_stage stage;
    struct upstream *upstream;
    const struct route *route;
    struct task *wake;
    struct timer pace, deadline;

    struct dns_lookup lookups[FAMILY_COUNT];
    size_t tried[FAMILY_COUNT];
    struct uplink *attempts[FAMILY_COUNT * DNS_ADDRESS_LIMIT]; /* NULL once failed */
    size_t attempt_count, running;
    int error;             /* the most telling of the attempts' */
    struct failure denial; /* of the first address that was not allowed */

    struct uplink *winner;
    struct failure *failure;
};

static enum step enter(struct dial *dial, enum dial_stage stage) {
    dial->stage = stage;
    return STEP_CONTINUE;
}

static enum step start(struct dial *dial) {
    const struct url *url = &dial->route->url;
    if (url->address.family) {
        dial->lookups[SIX].status = DNS_NO_ADDRESS;
        dial->lookups[FOUR] =
            (struct dns_lookup){.status = DNS_FOUND, .count = 1, .addresses = {url->address}};
    } else {
        struct dns_resolver *resolver = dial->upstream->resolver;
        dns_lookup_start(resolver, &dial->lookups[SIX], url->host, ADDRESS_V6, dial->wake);
        dns_lookup_start(resolver, &dial->lookups[FOUR], url->host, ADDRESS_V4, dial->wake);
    }
    return enter(dial, DIAL_RESOLVE);
}

static bool either_is(const struct dial *dial, enum dns_status status) {
    return dial->lookups[SIX].status == status || dial->lookups[FOUR].status == status;
}

static enum step fail_to_resolve(struct dial *dial) {
    if (either_is(dial, DNS_NO_SUCH_NAME))
        failure_set(dial->failure, CAUSE_NAME_NOT_FOUND);
    else if (either_is(dial, DNS_OVERLOADED))
        failure_describe(dial->failure, CAUSE_OVERLOADED, "too many DNS lookups are under way");
    else if (either_is(dial, DNS_TIMED_OUT))
        failure_set(dial->failure, CAUSE_DNS_TIMEOUT);
    else if (either_is(dial, DNS_SERVER_FAILED))
        failure_describe(dial->failure, CAUSE_DNS_FAILED, "no DNS server gave an answer");
    else
        failure_describe(dial->failure, CAUSE_NAME_NOT_FOUND, "it has no address");
    return STEP_DONE;
}

static enum step resolve(struct dial *dial) {
    if (!either_is(dial, DNS_FOUND))
        return either_is(dial, DNS_PENDING) ? STEP_WAIT : fail_to_resolve(dial);
    if (dial->lookups[SIX].status == DNS_PENDING && !dial->pace.expired) {
        if (!timer_is_running(&dial->pace))
            timer_start(&dial->pace, RESOLUTION_DELAY);
        return STEP_WAIT;
    }
    timer_stop(&dial->pace);
    timer_start(&dial->deadline, dial->route->options->connect_timeout);
    return enter(dial, DIAL_CONNECT);
}

/* The families take turns, IPv6 first. */
static bool next_address(struct dial *dial, struct address *address) {
    bool left[FAMILY_COUNT];
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        left[i] = dial->lookups[i].status == DNS_FOUND && dial->tried[i] < dial->lookups[i].count;
    if (!left[SIX] && !left[FOUR])
        return false;
    size_t family =
        left[SIX] && (!left[FOUR] || dial->tried[SIX] <= dial->tried[FOUR]) ? SIX : FOUR;
    *address = dial->lookups[family].addresses[dial->tried[family]++];
    address->port = dial->route->url.port;
    return true;
}

/* A refusal says more than a family that this machine has no route for. */
static void note_error(struct dial *dial, int error) {
    if (dial->error != ECONNREFUSED)
        dial->error = error;
    timer_stop(&dial->pace);
}

static void begin_attempt(struct dial *dial, const struct address *address) {
    const struct route *route = dial->route;
    if (!access_check_address(route->options->rules, &route->client, address, &dial->denial))
        return;
    struct uplink *uplink = uplink_new(route);
    int error =
        uplink ? stream_connect(&uplink->wire.stream, dial->upstream->reactor, address, dial->wake)
               : ENOMEM;
    if (error) {
        note_error(dial, error);
        uplink_close(uplink);
        return;
    }
    uplink->peer = *address;
    dial->attempts[dial->attempt_count++] = uplink;
    dial->running++;
    timer_start(&dial->pace, ATTEMPT_DELAY);
}

static void review_attempts(struct dial *dial) {
    for (size_t i = 0; i < dial->attempt_count && !dial->winner; i++) {
        struct uplink *uplink = dial->attempts[i];
        if (!uplink || !uplink->wire.stream.writable)
            continue;
        dial->attempts[i] = NULL;
        dial->running--;
        int error = stream_error(&uplink->wire.stream);
        /* A reset means that it was made, and there may be an answer to read. */
        if (error && error != ECONNRESET && error != EPIPE) {
            note_error(dial, error);
            uplink_close(uplink);
        } else {
            dial->winner = uplink;
        }
    }
}

static enum step fail_to_connect(struct dial *dial) {
    int error = dial->error;
    if (dial->running || error == ETIMEDOUT)
        failure_set(dial->failure, CAUSE_CONNECT_TIMEOUT);
    else if (error == ECONNREFUSED)
        failure_set(dial->failure, CAUSE_REFUSED);
    else if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS)
        failure_describe(dial->failure, CAUSE_OVERLOADED, "%s", strerrordesc_np(error));
    else if (dial->denial.cause)
        failure_adopt(dial->failure, &dial->denial);
    else
        failure_describe(dial->failure, CAUSE_UNROUTABLE, "%s", strerrordesc_np(error));
    return STEP_DONE;
}

static enum step race(struct dial *dial) {
    review_attempts(dial);
    if (dial->winner)
        return enter(dial, DIAL_READY);
    if (dial->deadline.expired)
        return fail_to_connect(dial);
    for (struct address address; !timer_is_running(&dial->pace) && next_address(dial, &address);)
        begin_attempt(dial, &address);
    return dial->running || either_is(dial, DNS_PENDING) ? STEP_WAIT : fail_to_connect(dial);
}

static enum step ready(struct dial *dial) {
    (void)dial;
    return STEP_DONE;
}

static const struct {
    const char *name;
    enum step (*run)(struct dial *dial);
} stages[] = {
    [DIAL_START] = {"resolve", start},
    [DIAL_RESOLVE] = {"resolve", resolve},
    [DIAL_CONNECT] = {"connect", race},
    [DIAL_READY] = {"connect", ready},
};

enum step dial_advance(struct dial *dial, struct uplink **uplink, struct failure *failure) {
    dial->failure = failure;
    enum step step = STEP_CONTINUE;
    while (step == STEP_CONTINUE) {
        const char *name = stages[dial->stage].name;
        reactor_note(dial->upstream->reactor, name);
        step = stages[dial->stage].run(dial);
        failure_locate(failure, name);
    }
    if (dial->stage == DIAL_READY) {
        *uplink = dial->winner;
        dial->winner = NULL;
    }
    return step;
}

struct dial *dial_new(struct upstream *upstream, const struct route *route, struct task *wake) {
    struct dial *dial = malloc(sizeof *dial);
    if (!dial)
        return NULL;
    *dial = (struct dial){.upstream = upstream, .route = route, .wake = wake};
    timer_init(&dial->pace, upstream->reactor, wake);
    timer_init(&dial->deadline, upstream->reactor, wake);
    return dial;
}

void dial_free(struct dial *dial) {
    if (!dial)
        return;
    timer_stop(&dial->pace);
    timer_stop(&dial->deadline);
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        dns_lookup_cancel(&dial->lookups[i]);
    for (size_t i = 0; i < dial->attempt_count; i++)
        uplink_close(dial->attempts[i]);
    uplink_close(dial->winner);
    free(dial);
}
