/* A deadline that schedules a task when it passes. Pushing it back, as a transfer does at every
 * sign of progress, is a store and no more. For the reactor's own thread. */
#ifndef CORE_TIMER_H
#define CORE_TIMER_H

#include "core/reactor.h"
#include <event2/event.h>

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
static inline void timer_stop(struct timer *timer) {
    if (timer->alarm)
        event_del(&timer->event);
    timer->deadline = timer->alarm = 0;
    timer->expired = false;
}

static inline bool timer_is_running(const struct timer *timer) {
    return timer->deadline != 0;
}

/* For a transfer that must wait: allows it `delay` from its last progress. False once that is up.
 */
static inline bool timer_await_progress(struct timer *timer, bool has_progressed, int64_t delay) {
    if (timer->expired && !has_progressed)
        return false;
    if (has_progressed || !timer_is_running(timer))
        timer_start(timer, delay);
    return true;
}

#endif
