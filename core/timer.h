/* A deadline that schedules a task when it passes. Pushing it back, as a transfer does at every
 * sign of progress, is a store and no more. For the reactor's own thread. */
#ifndef CORE_TIMER_H
#define CORE_TIMER_H

#include "core/reactor.h"

struct timer {
    struct event event;
    struct reactor *reactor;
    struct task *task;
    int64_t deadline; /* 0 when stopped */
    int64_t alarm;    /* when `event` fires; 0 if it is not pending */
    bool expired;     /* since the last timer_start or timer_stop */
};

void timer_init(struct timer *timer, struct reactor *reactor, struct task *task);
/* Sets the deadline `delay` from now, in place of any other. */
void timer_start(struct timer *timer, int64_t delay);
/* Due before the timer's memory is freed. */
void timer_stop(struct timer *timer);

static inline bool timer_is_running(const struct timer *timer) {
    return timer->deadline != 0;
}

#endif
