#include "dns/channel.h"

#include <ares.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/log.h"
#include "core/timer.h"

#define QUESTIONS_PER_PORT 64

struct dns_channel {
    ares_channel ares;
    struct reactor *reactor;
    struct list watches;
    int64_t timeout;
    struct timer timer; /* from the latest question */
    struct task give_up;
    size_t open;             /* questions not yet answered */
    size_t asked_since_idle; /* all of which left from the same port */
    bool is_deaf;            /* memory ran out to watch a socket */
};

/* One of c-ares's sockets. */
struct watch {
    struct link link;
    struct event event;
};

static void give_up(struct task *task) {
    struct dns_channel *channel = OWNER_OF(task, struct dns_channel, give_up);
    ares_cancel(channel->ares);
    channel->is_deaf = false;
}

#if ARES_VERSION >= 0x012200
/* Whatever timeout it is given, c-ares 1.34 cuts it to as little as 250 ms for a server that has
 * been quick, and then closes the socket on which the answer would come. So it is not allowed to
 * look at its timeouts while a question is open. */
static void process(struct dns_channel *channel, ares_socket_t fd, short what) {
    ares_fd_events_t ready = {fd, (what & EV_READ ? ARES_FD_EVENT_READ : 0) |
                                      (what & EV_WRITE ? ARES_FD_EVENT_WRITE : 0)};
    ares_process_fds(channel->ares, &ready, 1, ARES_PROCESS_FLAG_SKIP_NON_FD);
    if (!channel->open) /* closes the sockets */
        ares_process_fds(channel->ares, NULL, 0, ARES_PROCESS_FLAG_NONE);
}
#else
static void process(struct dns_channel *channel, ares_socket_t fd, short what) {
    ares_process_fd(channel->ares, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
}
#endif

static void on_socket_ready(evutil_socket_t fd, short what, void *argument) {
    struct dns_channel *channel = argument;
    reactor_note(channel->reactor, "dns");
    process(channel, fd, what);
}

static void stop_watching(struct dns_channel *channel, ares_socket_t fd) {
    LIST_EACH (link, &channel->watches) {
        struct watch *watch = OWNER_OF(link, struct watch, link);
        if (event_get_fd(&watch->event) == fd) {
            event_del(&watch->event);
            link_remove(link);
            free(watch);
        }
    }
}

static bool start_watching(struct dns_channel *channel, ares_socket_t fd, short events) {
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return false;
    event_assign(&watch->event, channel->reactor->base, fd, events, on_socket_ready, channel);
    list_append(&channel->watches, &watch->link);
    return event_add(&watch->event, NULL) == 0;
}

static void on_socket_state(void *argument, ares_socket_t fd, int readable, int writable) {
    struct dns_channel *channel = argument;
    stop_watching(channel, fd);
    short events = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    if ((readable || writable) && !start_watching(channel, fd, events)) {
        channel->is_deaf = true;
        reactor_schedule(channel->reactor, &channel->give_up);
    }
}

/* c-ares is left nothing to find in the system's files, which a reactor must not read. */
static int start_ares(struct dns_channel *channel) {
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES | ARES_FLAG_NOSEARCH,
        .timeout = (int)MIN(channel->timeout, INT_MAX),
        .tries = 1,
        .lookups = (char[]){"b"}, /* DNS only */
        .resolvconf_path = (char[]){"/dev/null"},
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                ARES_OPT_RESOLVCONF | ARES_OPT_SOCK_STATE_CB;
    given |= ARES_OPT_DOMAINS; /* an empty list, since c-ares 1.18 ignores the flag */
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* a lifetime of 0, since the resolver has its own cache */
#endif
    return ares_init_options(&channel->ares, &options, given);
}

static int set_server(struct dns_channel *channel, const struct dns_server *server) {
    char address[ADDRESS_TEXT_SIZE], text[ADDRESS_TEXT_SIZE + 1 + IF_NAMESIZE];
    const char *zone = ARES_VERSION >= 0x011800 ? server->zone : ""; /* not understood before */
    snprintf(text, sizeof text, "%s%s%s", address_format_with_port(&server->address, address),
             *zone ? "%" : "", zone);
    return ares_set_servers_ports_csv(channel->ares, text);
}

struct dns_channel *dns_channel_new(struct reactor *reactor, const struct dns_server *server,
                                    int64_t timeout) {
    struct dns_channel *channel = malloc(sizeof *channel);
    int error = ARES_ENOMEM;
    if (channel) {
        *channel =
            (struct dns_channel){.reactor = reactor, .timeout = timeout, .give_up.run = give_up};
        list_init(&channel->watches);
        timer_init(&channel->timer, reactor, &channel->give_up);
        error = start_ares(channel);
    }
    if (!error)
        error = set_server(channel, server);
    if (!error)
        return channel;
    log_error("cannot set up name lookups: %s", ares_strerror(error));
    dns_channel_free(channel);
    return NULL;
}

void dns_channel_free(struct dns_channel *channel) {
    if (!channel)
        return;
    if (channel->ares)
        ares_destroy(channel->ares);
    timer_stop(&channel->timer);
    task_cancel(&channel->give_up);
    free(channel);
}

static enum dns_status status_of(int error) {
    switch (error) {
    case ARES_SUCCESS: /* but with no address, as when an alias leads nowhere */
    case ARES_ENODATA:
        return DNS_NO_ADDRESS;
    case ARES_ENOTFOUND:
    case ARES_EBADNAME:
        return DNS_NO_SUCH_NAME;
    case ARES_ETIMEOUT:
    case ARES_ECANCELLED:
        return DNS_TIMED_OUT;
    case ARES_ENOMEM:
        return DNS_OVERLOADED;
    default: /* c-ares 1.18 cannot tell SERVFAIL from a closed port */
        return DNS_SERVER_FAILED;
    }
}

static struct dns_answer read_addresses(const struct ares_addrinfo *result) {
    struct dns_answer answer = {.status = DNS_FOUND};
    int ttl = result->nodes->ai_ttl;
    for (const struct ares_addrinfo_cname *alias = result->cnames; alias; alias = alias->next)
        ttl = MIN(ttl, alias->ttl);
    for (const struct ares_addrinfo_node *node = result->nodes;
         node && answer.count < DNS_ADDRESS_LIMIT; node = node->ai_next) {
        answer.addresses[answer.count++] = address_from_socket(node->ai_addr);
        ttl = MIN(ttl, node->ai_ttl);
    }
    answer.ttl = MAX(ttl, 0) * SECOND;
    return answer;
}

static void on_result(void *argument, int error, int timeouts, struct ares_addrinfo *result) {
    (void)timeouts;
    struct dns_question *question = argument;
    struct dns_channel *channel = question->channel;
    bool went_unheard = error == ARES_ECANCELLED && channel->is_deaf;
    struct dns_answer answer = {.status = went_unheard ? DNS_OVERLOADED : status_of(error)};
    if (result && result->nodes)
        answer = read_addresses(result);
    if (result)
        ares_freeaddrinfo(result);
    if (--channel->open == 0)
        channel->asked_since_idle = 0;
    question->answered(question, &answer);
}

void dns_channel_ask(struct dns_channel *channel, struct dns_question *question, const char *name,
                     int family) {
    question->channel = channel;
    channel->open++;
    channel->asked_since_idle++;
    if (!channel->is_deaf)
        task_cancel(&channel->give_up); /* it may be due for the question before */
    timer_start(&channel->timer, channel->timeout);
    /* Sorting would cost a socket and a connect for each address. */
    struct ares_addrinfo_hints hints = {.ai_family = family == ADDRESS_V4 ? AF_INET : AF_INET6,
                                        .ai_flags = ARES_AI_NOSORT};
    ares_getaddrinfo(channel->ares, name, NULL, &hints, on_result, question);
}

bool dns_channel_is_idle(const struct dns_channel *channel) {
    return channel->open == 0;
}

bool dns_channel_is_worn(const struct dns_channel *channel) {
    return channel->asked_since_idle >= QUESTIONS_PER_PORT;
}
