#include "core/timer.h"

static void set_alarm(struct timer *timer) {
    int64_t delay = MAX(timer->deadline - reactor_now(timer->reactor), 0);
    struct timeval wait = {.tv_sec = delay / SECOND, .tv_usec = delay % SECOND * 1000};
    if (event_add(&timer->event, &wait) == 0) {
        timer->alarm = timer->deadline;
        return;
    }
    /* Out of memory. Expiring early is better than never. */
    timer->deadline = 0;
    timer->expired = true;
    reactor_schedule(timer->reactor, timer->task);
}

static void on_alarm(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct timer *timer = argument;
    reactor_note(timer->reactor, "timer");
    timer->alarm = 0;
    if (timer->deadline > reactor_now(timer->reactor)) {
        set_alarm(timer);
        return;
    }
    timer->deadline = 0;
    timer->expired = timer->reactor->has_timed_out = true;
    reactor_schedule(timer->reactor, timer->task);
}

void timer_init(struct timer *timer, struct reactor *reactor, struct task *task) {
    timer->reactor = reactor;
    timer->task = task;
    timer->deadline = timer->alarm = 0; /* with no alarm, `event` is not read */
    timer->expired = false;
}

void timer_start(struct timer *timer, int64_t delay) {
    timer->deadline = reactor_now(timer->reactor) + delay;
    timer->expired = false;
    if (!timer->alarm)
        evtimer_assign(&timer->event, timer->reactor->base, on_alarm, timer);
    if (!timer->alarm || timer->alarm > timer->deadline)
        set_alarm(timer);
}
