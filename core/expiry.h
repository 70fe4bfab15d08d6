/* Many things that all time out after the same delay, such as idle connections, on one timer. For
 * the reactor's own thread. */
#ifndef CORE_EXPIRY_H
#define CORE_EXPIRY_H

#include "core/timer.h"

/* A zeroed one is in no queue. */
struct expiry {
    struct link link;
    int64_t since;
};

struct expiry_queue {
    struct list items; /* oldest first */
    int64_t delay;
    void (*expire)(struct expiry *item); /* the item has left the queue, and may be freed */
    struct timer timer;
    struct task task;
};

void expiry_queue_init(struct expiry_queue *queue, struct reactor *reactor, int64_t delay,
                       void (*expire)(struct expiry *item));
/* It applies to the present items too. */
void expiry_queue_set_delay(struct expiry_queue *queue, int64_t delay);
/* Expires every item now. Due before the queue's memory is freed. */
void expiry_queue_empty(struct expiry_queue *queue);
/* False if there is none. */
bool expiry_queue_expire_oldest(struct expiry_queue *queue);

/* Starts the item's time, taking it out of any queue that it was in. */
void expiry_start(struct expiry_queue *queue, struct expiry *item);

static inline void expiry_stop(struct expiry *item) {
    link_remove(&item->link);
}

#endif
