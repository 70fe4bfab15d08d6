#include "dns/channel.h"

#include <ares.h>
#include <netdb.h>
#include <stdlib.h>

#include "core/buffer.h"
#include "core/log.h"
#include "core/timer.h"

#define WORN_AFTER (30 * SECOND)
#define QUESTIONS_PER_PORT 64
#define POLL_INTERVAL 10

struct dns_channel {
    ares_channel ares;
    struct reactor *reactor;
    struct list watches;
    struct timer timer; /* for c-ares's next retry */
    struct task retry;
    int64_t created;
    size_t open;             /* questions not yet answered */
    size_t asked_since_idle; /* all of which left from the same port */
    bool must_poll;          /* memory ran out to watch a socket */
};

/* One of c-ares's sockets. */
struct watch {
    struct link link;
    struct event event;
};

bool dns_library_init(void) {
    return ares_library_init(ARES_LIB_INIT_ALL) == ARES_SUCCESS;
}

void dns_library_free(void) {
    ares_library_cleanup();
}

/* Due after every call into c-ares. */
static void set_timer(struct dns_channel *channel) {
    struct timeval wait;
    if (!ares_timeout(channel->ares, NULL, &wait))
        timer_stop(&channel->timer);
    else if (channel->must_poll)
        timer_start(&channel->timer, POLL_INTERVAL);
    else
        timer_start(&channel->timer, wait.tv_sec * SECOND + wait.tv_usec / 1000 + 1);
}

static void poll_sockets(struct dns_channel *channel) {
    ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
    unsigned wanted = (unsigned)ares_getsock(channel->ares, sockets, ARES_GETSOCK_MAXNUM);
    for (unsigned i = 0; i < ARES_GETSOCK_MAXNUM; i++)
        if (wanted >> i & 1)
            ares_process_fd(channel->ares, sockets[i], ARES_SOCKET_BAD);
}

static void on_retry(struct task *task) {
    struct dns_channel *channel = OWNER_OF(task, struct dns_channel, retry);
    if (channel->must_poll)
        poll_sockets(channel);
    ares_process_fd(channel->ares, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    set_timer(channel);
}

static void on_socket_ready(evutil_socket_t fd, short what, void *argument) {
    struct dns_channel *channel = argument;
    reactor_note(channel->reactor, "dns");
    ares_process_fd(channel->ares, what & EV_READ ? fd : ARES_SOCKET_BAD,
                    what & EV_WRITE ? fd : ARES_SOCKET_BAD);
    set_timer(channel);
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

static void on_socket_state(void *argument, ares_socket_t fd, int readable, int writable) {
    struct dns_channel *channel = argument;
    stop_watching(channel, fd);
    if (!readable && !writable)
        return;
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch) {
        channel->must_poll = true;
        return;
    }
    short events = (short)(EV_PERSIST | (readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    event_assign(&watch->event, channel->reactor->base, fd, events, on_socket_ready, channel);
    channel->must_poll |= event_add(&watch->event, NULL) != 0;
    list_append(&channel->watches, &watch->link);
}

/* c-ares doubles its wait at each try. There are just enough tries to fill the timeout. */
static int start_ares(struct dns_channel *channel, int64_t timeout, bool search) {
    struct ares_options options = {
        .flags = ARES_FLAG_NOALIASES | (search ? 0 : ARES_FLAG_NOSEARCH),
        .timeout = (int)MIN(timeout / 4 + 1, SECOND),
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
    };
    for (int64_t waited = 0; waited < timeout; options.tries++)
        waited += (int64_t)options.timeout << options.tries;

    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    if (!search)
        given |= ARES_OPT_DOMAINS; /* an empty list, since c-ares 1.18 ignores the flag */
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* a lifetime of 0, since the resolver has its own cache */
#endif
    return ares_init_options(&channel->ares, &options, given);
}

static int set_servers(struct dns_channel *channel, const struct dns_options *options) {
    struct buffer list = {0};
    for (size_t i = 0; i < options->server_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        buffer_add_text(&list, i ? "," : "");
        buffer_add_text(&list, address_format_with_port(&options->servers[i], text));
    }
    const char *text = buffer_text(&list);
    int error = list.failed ? ARES_ENOMEM : ares_set_servers_ports_csv(channel->ares, text);
    buffer_free(&list);
    return error;
}

struct dns_channel *dns_channel_new(struct reactor *reactor, const struct dns_options *options,
                                    bool search) {
    struct dns_channel *channel = malloc(sizeof *channel);
    int error = ARES_ENOMEM;
    if (channel) {
        *channel = (struct dns_channel){
            .reactor = reactor, .retry.run = on_retry, .created = reactor_now(reactor)};
        list_init(&channel->watches);
        timer_init(&channel->timer, reactor, &channel->retry);
        error = start_ares(channel, options->timeout, search);
    }
    if (!error && options->server_count)
        error = set_servers(channel, options);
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
    task_cancel(&channel->retry);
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
    struct dns_answer answer = {.status = status_of(error)};
    if (result && result->nodes)
        answer = read_addresses(result);
    if (result)
        ares_freeaddrinfo(result);
    if (--question->channel->open == 0)
        question->channel->asked_since_idle = 0;
    question->answered(question, &answer);
}

static bool is_in_hosts_file(struct dns_channel *channel, const char *name, int family) {
    struct hostent *host;
    if (ares_gethostbyname_file(channel->ares, name, family, &host) != ARES_SUCCESS)
        return false;
    ares_free_hostent(host);
    return true;
}

void dns_channel_ask(struct dns_channel *channel, struct dns_question *question, const char *name,
                     int family) {
    int wanted = family == ADDRESS_V4 ? AF_INET : AF_INET6;
    int other = family == ADDRESS_V4 ? AF_INET6 : AF_INET;
    question->channel = channel;
    channel->open++;
    channel->asked_since_idle++;
    /* A line in the hosts file speaks for both families, or DNS would lead around it. */
    if (is_in_hosts_file(channel, name, other) && !is_in_hosts_file(channel, name, wanted)) {
        on_result(question, ARES_ENODATA, 0, NULL);
        return;
    }
    /* Sorting would cost a socket and a connect for each address. */
    struct ares_addrinfo_hints hints = {.ai_family = wanted, .ai_flags = ARES_AI_NOSORT};
    ares_getaddrinfo(channel->ares, name, NULL, &hints, on_result, question);
    set_timer(channel);
}

bool dns_channel_is_idle(const struct dns_channel *channel) {
    return channel->open == 0;
}

bool dns_channel_is_worn(const struct dns_channel *channel) {
    return channel->asked_since_idle >= QUESTIONS_PER_PORT ||
           reactor_now(channel->reactor) - channel->created >= WORN_AFTER;
}
