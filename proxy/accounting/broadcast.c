#include "proxy/accounting/broadcast.h"

#define QUEUE_LIMIT (512 * KIB)

void broadcast_init(struct broadcast *broadcast) {
    *broadcast = (struct broadcast){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&broadcast->subscribers);
}

/* After one loss everything is lost until the queue is taken, so that the gap is in one place. */
static bool enqueue(struct subscriber *subscriber, const struct buffer *text) {
    struct buffer *queue = &subscriber->queue;
    if (subscriber->dropped || text->failed ||
        buffer_length(queue) + buffer_length(text) > QUEUE_LIMIT)
        return false;
    buffer_add(queue, buffer_span(text));
    bool has_fitted = !queue->failed;
    queue->failed = false;
    return has_fitted;
}

void broadcast_publish(struct broadcast *broadcast, const struct buffer *text, uint64_t count) {
    pthread_mutex_lock(&broadcast->lock);
    LIST_EACH (link, &broadcast->subscribers) {
        struct subscriber *subscriber = OWNER_OF(link, struct subscriber, link);
        if (!buffer_length(&subscriber->queue) && !subscriber->dropped)
            waker_wake(&subscriber->waker);
        if (!enqueue(subscriber, text))
            subscriber->dropped += count;
    }
    pthread_mutex_unlock(&broadcast->lock);
}

bool broadcast_subscribe(struct broadcast *broadcast, struct subscriber *subscriber,
                         struct reactor *reactor, struct task *wake) {
    *subscriber = (struct subscriber){0};
    waker_init(&subscriber->waker, reactor, wake);
    pthread_mutex_lock(&broadcast->lock);
    bool has_room = broadcast->subscriber_count < BROADCAST_SUBSCRIBER_LIMIT;
    if (has_room) {
        list_append(&broadcast->subscribers, &subscriber->link);
        broadcast->subscriber_count++;
    }
    pthread_mutex_unlock(&broadcast->lock);
    return has_room;
}

void broadcast_unsubscribe(struct broadcast *broadcast, struct subscriber *subscriber) {
    pthread_mutex_lock(&broadcast->lock);
    link_remove(&subscriber->link);
    broadcast->subscriber_count--;
    pthread_mutex_unlock(&broadcast->lock);
    waker_withdraw(&subscriber->waker);
    buffer_free(&subscriber->queue);
}

uint64_t broadcast_take(struct broadcast *broadcast, struct subscriber *subscriber,
                        struct buffer *empty) {
    pthread_mutex_lock(&broadcast->lock);
    struct buffer queue = subscriber->queue;
    uint64_t dropped = subscriber->dropped;
    subscriber->queue = *empty;
    subscriber->dropped = 0;
    pthread_mutex_unlock(&broadcast->lock);
    *empty = queue;
    return dropped;
}
