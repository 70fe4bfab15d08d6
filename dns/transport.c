#include "dns/transport.h"

#include <stdlib.h>

#include "core/log.h"
#include "core/timer.h"

#define ATTEMPT_LIMIT (2 * DNS_SERVER_LIMIT)
#define FAILURES_PER_SERVER 2
#define TRANSACTION_LIMIT 4096
#define DRAINING_LIMIT 64

struct dns_transport {
    struct reactor *reactor;
    struct dns_server_list servers;
    int64_t timeout;
    size_t turn; /* with `rotate`, the server that is asked first */
    struct dns_channel *channels[DNS_SERVER_LIMIT];
    struct dns_channel *draining[DRAINING_LIMIT]; /* replaced, but with questions open */
    size_t draining_count;
    struct list transactions;
    size_t transaction_count;
};

struct attempt {
    struct dns_question question;
    struct transaction *transaction;
};

/* c-ares cannot cancel one question, so this stays until every attempt has ended. */
struct transaction {
    struct link link;
    struct dns_transport *transport;
    void (*answered)(void *asker, const struct dns_answer *answer); /* NULL once it is settled */
    void *asker;
    struct timer retry, deadline;
    struct task advance;
    size_t first_server, sent, open, failed;
    enum dns_status failure; /* the latest */
    int family;
    char name[DNS_NAME_SIZE];
    struct attempt attempts[ATTEMPT_LIMIT];
};

/* Channels */

static void free_drained_channels(struct dns_transport *transport) {
    for (size_t i = transport->draining_count; i-- > 0;) {
        if (dns_channel_is_idle(transport->draining[i])) {
            dns_channel_free(transport->draining[i]);
            transport->draining[i] = transport->draining[--transport->draining_count];
        }
    }
}

static void replace_channel(struct dns_transport *transport, size_t server,
                            struct dns_channel *channel) {
    if (transport->channels[server]) {
        assert(transport->draining_count < DRAINING_LIMIT);
        transport->draining[transport->draining_count++] = transport->channels[server];
    }
    transport->channels[server] = channel;
}

/* A worn channel serves on if it cannot be replaced. Half the room is kept for new servers. */
static struct dns_channel *channel_for(struct dns_transport *transport, size_t server) {
    free_drained_channels(transport);
    if (dns_channel_is_worn(transport->channels[server]) &&
        transport->draining_count < DRAINING_LIMIT / 2) {
        struct dns_channel *fresh = dns_channel_new(
            transport->reactor, &transport->servers.items[server], transport->timeout);
        if (fresh)
            replace_channel(transport, server, fresh);
    }
    return transport->channels[server];
}

/* Transactions */

static void free_if_ended(struct transaction *transaction) {
    if (transaction->answered || transaction->open)
        return;
    link_remove(&transaction->link);
    transaction->transport->transaction_count--;
    free(transaction);
}

static void settle(struct transaction *transaction, const struct dns_answer *answer) {
    timer_stop(&transaction->retry);
    timer_stop(&transaction->deadline);
    task_cancel(&transaction->advance);
    transaction->answered(transaction->asker, answer);
    transaction->answered = NULL;
    free_if_ended(transaction);
}

static void on_answer(struct dns_question *question, const struct dns_answer *answer) {
    struct transaction *transaction = OWNER_OF(question, struct attempt, question)->transaction;
    transaction->open--;
    if (!transaction->answered) {
        free_if_ended(transaction);
    } else if (answer->status == DNS_SERVER_FAILED || answer->status == DNS_OVERLOADED) {
        transaction->failed++;
        transaction->failure = answer->status;
        reactor_schedule(transaction->transport->reactor, &transaction->advance);
    } else if (answer->status != DNS_TIMED_OUT) {
        settle(transaction, answer);
    }
}

/* The wait doubles with each round of the servers. The transaction may be gone on return. */
static void send_attempt(struct transaction *transaction) {
    struct dns_transport *transport = transaction->transport;
    size_t count = transport->servers.count, number = transaction->sent++;
    timer_start(&transaction->retry, MIN(transport->timeout / 4 + 1, SECOND) << (number / count));
    struct attempt *attempt = &transaction->attempts[number];
    *attempt = (struct attempt){.question.answered = on_answer, .transaction = transaction};
    transaction->open++;
    char name[DNS_NAME_SIZE];
    memcpy(name, transaction->name, sizeof name);
    dns_channel_ask(channel_for(transport, (transaction->first_server + number) % count),
                    &attempt->question, name, transaction->family);
}

/* Runs when an attempt has failed or a timer has expired. */
static void advance(struct task *task) {
    struct transaction *transaction = OWNER_OF(task, struct transaction, advance);
    size_t patience = FAILURES_PER_SERVER * transaction->transport->servers.count;
    if (transaction->deadline.expired)
        settle(transaction, &(struct dns_answer){.status = DNS_TIMED_OUT});
    else if (transaction->failed < patience && transaction->sent < COUNT_OF(transaction->attempts))
        send_attempt(transaction);
    else if (transaction->failed && !transaction->open)
        settle(transaction, &(struct dns_answer){.status = transaction->failure});
}

void dns_transport_ask(struct dns_transport *transport, struct span name, int family,
                       void (*answered)(void *asker, const struct dns_answer *answer),
                       void *asker) {
    assert(name.length <= DNS_NAME_LIMIT && transport->servers.count);
    struct transaction *transaction =
        transport->transaction_count < TRANSACTION_LIMIT ? malloc(sizeof *transaction) : NULL;
    if (!transaction) {
        answered(asker, &(struct dns_answer){.status = DNS_OVERLOADED});
        return;
    }
    *transaction = (struct transaction){.transport = transport,
                                        .answered = answered,
                                        .asker = asker,
                                        .advance.run = advance,
                                        .family = family};
    memcpy(transaction->name, name.data, name.length);
    /* Both families of a name are asked one after the other, and share a turn. */
    if (transport->servers.rotate)
        transaction->first_server = transport->turn++ / 2 % transport->servers.count;
    list_append(&transport->transactions, &transaction->link);
    transport->transaction_count++;
    timer_init(&transaction->retry, transport->reactor, &transaction->advance);
    timer_init(&transaction->deadline, transport->reactor, &transaction->advance);
    timer_start(&transaction->deadline, transport->timeout);
    send_attempt(transaction);
}

/* The transport */

bool dns_transport_configure(struct dns_transport *transport, const struct dns_server_list *servers,
                             int64_t timeout) {
    free_drained_channels(transport);
    if (transport->draining_count + transport->servers.count > DRAINING_LIMIT) {
        log_error("cannot change the DNS settings while so many earlier lookups are unanswered");
        return false;
    }
    struct dns_channel *fresh[DNS_SERVER_LIMIT] = {0};
    for (size_t i = 0; i < servers->count; i++) {
        fresh[i] = dns_channel_new(transport->reactor, &servers->items[i], timeout);
        if (!fresh[i]) {
            while (i)
                dns_channel_free(fresh[--i]);
            return false;
        }
    }
    for (size_t i = 0; i < DNS_SERVER_LIMIT; i++)
        replace_channel(transport, i, fresh[i]);
    free_drained_channels(transport);
    transport->servers = *servers;
    transport->timeout = timeout;
    return true;
}

struct dns_transport *dns_transport_new(struct reactor *reactor) {
    struct dns_transport *transport = calloc(1, sizeof *transport);
    if (transport) {
        transport->reactor = reactor;
        list_init(&transport->transactions);
    }
    return transport;
}

void dns_transport_free(struct dns_transport *transport) {
    if (!transport)
        return;
    for (size_t i = 0; i < transport->servers.count; i++)
        dns_channel_free(transport->channels[i]);
    for (size_t i = 0; i < transport->draining_count; i++)
        dns_channel_free(transport->draining[i]);
    LIST_EACH (link, &transport->transactions)
        settle(OWNER_OF(link, struct transaction, link),
               &(struct dns_answer){.status = DNS_SERVER_FAILED});
    free(transport);
}
