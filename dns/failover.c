#include "dns/failover.h"

#include <stdlib.h>

#include "core/log.h"
#include "core/timer.h"

#define ATTEMPT_LIMIT (2 * DNS_SERVER_LIMIT)
#define FAILURES_PER_SERVER 2
#define TRANSACTION_LIMIT 4096
#define DRAINING_LIMIT 64

struct dns_failover {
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
    struct dns_failover *failover;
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

static void free_drained_channels(struct dns_failover *failover) {
    for (size_t i = failover->draining_count; i-- > 0;) {
        if (dns_channel_is_idle(failover->draining[i])) {
            dns_channel_free(failover->draining[i]);
            failover->draining[i] = failover->draining[--failover->draining_count];
        }
    }
}

static void replace_channel(struct dns_failover *failover, size_t server,
                            struct dns_channel *channel) {
    if (failover->channels[server]) {
        assert(failover->draining_count < DRAINING_LIMIT);
        failover->draining[failover->draining_count++] = failover->channels[server];
    }
    failover->channels[server] = channel;
}

/* A worn channel serves on if it cannot be replaced. Half the room is kept for new servers. */
static struct dns_channel *channel_for(struct dns_failover *failover, size_t server) {
    free_drained_channels(failover);
    if (dns_channel_is_worn(failover->channels[server]) &&
        failover->draining_count < DRAINING_LIMIT / 2) {
        struct dns_channel *fresh =
            dns_channel_new(failover->reactor, &failover->servers.items[server], failover->timeout);
        if (fresh)
            replace_channel(failover, server, fresh);
    }
    return failover->channels[server];
}

/* Transactions */

static void free_if_ended(struct transaction *transaction) {
    if (transaction->answered || transaction->open)
        return;
    link_remove(&transaction->link);
    transaction->failover->transaction_count--;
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
        reactor_schedule(transaction->failover->reactor, &transaction->advance);
    } else if (answer->status != DNS_TIMED_OUT) {
        settle(transaction, answer);
    }
}

/* The wait doubles with each round of the servers. The transaction may be gone on return. */
static void send_attempt(struct transaction *transaction) {
    struct dns_failover *failover = transaction->failover;
    size_t count = failover->servers.count, number = transaction->sent++;
    timer_start(&transaction->retry, MIN(failover->timeout / 4 + 1, SECOND) << (number / count));
    struct attempt *attempt = &transaction->attempts[number];
    *attempt = (struct attempt){.question.answered = on_answer, .transaction = transaction};
    transaction->open++;
    char name[DNS_NAME_SIZE];
    memcpy(name, transaction->name, sizeof name);
    dns_channel_ask(channel_for(failover, (transaction->first_server + number) % count),
                    &attempt->question, name, transaction->family);
}

/* Runs when an attempt has failed or a timer has expired. */
static void advance(struct task *task) {
    struct transaction *transaction = OWNER_OF(task, struct transaction, advance);
    size_t patience = FAILURES_PER_SERVER * transaction->failover->servers.count;
    if (transaction->deadline.expired)
        settle(transaction, &(struct dns_answer){.status = DNS_TIMED_OUT});
    else if (transaction->failed < patience && transaction->sent < COUNT_OF(transaction->attempts))
        send_attempt(transaction);
    else if (transaction->failed && !transaction->open)
        settle(transaction, &(struct dns_answer){.status = transaction->failure});
}

void dns_failover_ask(struct dns_failover *failover, struct span name, int family,
                      void (*answered)(void *asker, const struct dns_answer *answer), void *asker) {
    assert(name.length <= DNS_NAME_LIMIT && failover->servers.count);
    struct transaction *transaction =
        failover->transaction_count < TRANSACTION_LIMIT ? malloc(sizeof *transaction) : NULL;
    if (!transaction) {
        answered(asker, &(struct dns_answer){.status = DNS_OVERLOADED});
        return;
    }
    *transaction = (struct transaction){.failover = failover,
                                        .answered = answered,
                                        .asker = asker,
                                        .advance.run = advance,
                                        .family = family};
    memcpy(transaction->name, name.data, name.length);
    /* Both families of a name are asked one after the other, and share a turn. */
    if (failover->servers.rotate)
        transaction->first_server = failover->turn++ / 2 % failover->servers.count;
    list_append(&failover->transactions, &transaction->link);
    failover->transaction_count++;
    timer_init(&transaction->retry, failover->reactor, &transaction->advance);
    timer_init(&transaction->deadline, failover->reactor, &transaction->advance);
    timer_start(&transaction->deadline, failover->timeout);
    send_attempt(transaction);
}

/* The transport */

bool dns_failover_configure(struct dns_failover *failover, const struct dns_server_list *servers,
                            int64_t timeout) {
    free_drained_channels(failover);
    if (failover->draining_count + failover->servers.count > DRAINING_LIMIT) {
        log_error("cannot change the DNS settings while so many earlier lookups are unanswered");
        return false;
    }
    struct dns_channel *fresh[DNS_SERVER_LIMIT] = {0};
    for (size_t i = 0; i < servers->count; i++) {
        fresh[i] = dns_channel_new(failover->reactor, &servers->items[i], timeout);
        if (!fresh[i]) {
            while (i)
                dns_channel_free(fresh[--i]);
            return false;
        }
    }
    for (size_t i = 0; i < DNS_SERVER_LIMIT; i++)
        replace_channel(failover, i, fresh[i]);
    free_drained_channels(failover);
    failover->servers = *servers;
    failover->timeout = timeout;
    return true;
}

struct dns_failover *dns_failover_new(struct reactor *reactor) {
    struct dns_failover *failover = calloc(1, sizeof *failover);
    if (failover) {
        failover->reactor = reactor;
        list_init(&failover->transactions);
    }
    return failover;
}

void dns_failover_free(struct dns_failover *failover) {
    if (!failover)
        return;
    for (size_t i = 0; i < failover->servers.count; i++)
        dns_channel_free(failover->channels[i]);
    for (size_t i = 0; i < failover->draining_count; i++)
        dns_channel_free(failover->draining[i]);
    LIST_EACH (link, &failover->transactions)
        settle(OWNER_OF(link, struct transaction, link),
               &(struct dns_answer){.status = DNS_SERVER_FAILED});
    free(failover);
}
