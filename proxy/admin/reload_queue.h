/* Orders to reload, on their way from any reactor to the main thread, and their reports. */
#ifndef PROXY_ADMIN_RELOAD_QUEUE_H
#define PROXY_ADMIN_RELOAD_QUEUE_H

#include "core/buffer.h"
#include "core/waker.h"
#include "core/workers.h"

enum reload_outcome {
    RELOAD_DONE,
    RELOAD_WRONG,      /* the configuration is */
    RELOAD_IMPOSSIBLE, /* for now */
};

struct reload_report {
    enum reload_outcome outcome;
    struct buffer problems;      /* one a line; warnings, if it was done */
    struct buffer needs_restart; /* keys, with commas between */
};

static inline void reload_report_free(struct reload_report *report) {
    buffer_free(&report->problems);
    buffer_free(&report->needs_restart);
}

struct reload_order {
    struct job job; /* the server completes it once the report is filled in */
    struct reload_report report;

    struct link link;
};

struct reload_queue {
    pthread_mutex_t lock; /* guards `orders`; nothing is locked under it */
    struct list orders;
    struct waker waker;
};

/* `wake` is scheduled on that reactor when there are orders to take. */
void reload_queue_init(struct reload_queue *queue, struct reactor *reactor, struct task *wake);
void reload_queue_add(struct reload_queue *queue, struct reload_order *order);
/* NULL if there is none. */
struct reload_order *reload_queue_take(struct reload_queue *queue);

#endif
