/* Hands what any reactor publishes to a few subscribers, on whichever reactors they are. One that
 * falls behind loses events and holds nobody up. Any thread. */
#ifndef PROXY_ACCOUNTING_BROADCAST_H
#define PROXY_ACCOUNTING_BROADCAST_H

#include "core/buffer.h"
#include "core/waker.h"

#define BROADCAST_SUBSCRIBER_LIMIT 32

struct broadcast {
    /* Guards `subscribers` and their fields. Only a mailbox is locked under it. */
    pthread_mutex_t lock;
    struct list subscribers;
    atomic_uint subscriber_count;
};

struct subscriber {
    struct link link;
    struct waker waker; /* woken when there is something to take */
    struct buffer queue;
    uint64_t dropped; /* events that came after those in the queue */
};

void broadcast_init(struct broadcast *broadcast);

static inline bool broadcast_is_heard(const struct broadcast *broadcast) {
    return atomic_load_explicit(&broadcast->subscriber_count, memory_order_relaxed) > 0;
}

/* Publishes `count` events, or if their text has failed, the loss of them. */
void broadcast_publish(struct broadcast *broadcast, const struct buffer *text, uint64_t count);

/* These are for the subscriber's reactor. */

/* False if there are too many already. */
bool broadcast_subscribe(struct broadcast *broadcast, struct subscriber *subscriber,
                         struct reactor *reactor, struct task *wake);
void broadcast_unsubscribe(struct broadcast *broadcast, struct subscriber *subscriber);
/* Exchanges the queue for `empty`, and returns how many events were lost after those. */
uint64_t broadcast_take(struct broadcast *broadcast, struct subscriber *subscriber,
                        struct buffer *empty);

#endif
