#include "proxy/admin/reload_queue.h"

void reload_queue_init(struct reload_queue *queue, struct reactor *reactor, struct task *wake) {
    pthread_mutex_init(&queue->lock, NULL);
    list_init(&queue->orders);
    waker_init(&queue->waker, reactor, wake);
}

void reload_queue_add(struct reload_queue *queue, struct reload_order *order) {
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->orders, &order->link);
    pthread_mutex_unlock(&queue->lock);
    waker_wake(&queue->waker);
}

struct reload_order *reload_queue_take(struct reload_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    struct link *link = list_shift(&queue->orders);
    pthread_mutex_unlock(&queue->lock);
    return link ? OWNER_OF(link, struct reload_order, link) : NULL;
}
