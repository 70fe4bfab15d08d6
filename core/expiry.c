#include "core/expiry.h"

static void expire_due(struct task *task) {
    struct expiry_queue *queue = OWNER_OF(task, struct expiry_queue, task);
    int64_t now = reactor_now(queue->timer.reactor);
    for (struct link *link; (link = list_first(&queue->items));) {
        int64_t left = OWNER_OF(link, struct expiry, link)->since + queue->delay - now;
        if (left > 0) {
            timer_start(&queue->timer, left);
            return;
        }
        expiry_queue_expire_oldest(queue);
    }
}

void expiry_queue_init(struct expiry_queue *queue, struct reactor *reactor, int64_t delay,
                       void (*expire)(struct expiry *item)) {
    *queue = (struct expiry_queue){.delay = delay, .expire = expire, .task.run = expire_due};
    list_init(&queue->items);
    timer_init(&queue->timer, reactor, &queue->task);
}

void expiry_queue_set_delay(struct expiry_queue *queue, int64_t delay) {
    queue->delay = delay;
    if (!list_is_empty(&queue->items))
        reactor_schedule(queue->timer.reactor, &queue->task);
}

bool expiry_queue_expire_oldest(struct expiry_queue *queue) {
    struct link *link = list_shift(&queue->items);
    if (link)
        queue->expire(OWNER_OF(link, struct expiry, link));
    return link != NULL;
}

void expiry_queue_empty(struct expiry_queue *queue) {
    while (expiry_queue_expire_oldest(queue))
        ;
    timer_stop(&queue->timer);
    task_cancel(&queue->task);
}

void expiry_start(struct expiry_queue *queue, struct expiry *item) {
    link_remove(&item->link);
    item->since = reactor_now(queue->timer.reactor);
    list_append(&queue->items, &item->link);
    if (!timer_is_running(&queue->timer))
        timer_start(&queue->timer, queue->delay);
}
