/* Lets any thread schedule one task on its reactor. */
#ifndef CORE_WAKER_H
#define CORE_WAKER_H

#include "core/reactor.h"

struct waker {
    struct message message;
    struct reactor *reactor;
    struct task *task;
};

static inline void waker_open(struct message *message) {
    struct waker *waker = OWNER_OF(message, struct waker, message);
    reactor_schedule(waker->reactor, waker->task);
}

static inline void waker_init(struct waker *waker, struct reactor *reactor, struct task *task) {
    *waker = (struct waker){{.handle = waker_open}, reactor, task};
}

/* Any thread. */
static inline void waker_wake(struct waker *waker) {
    reactor_post(waker->reactor, &waker->message);
}

/* Due before its memory is freed, once no other thread can reach it. */
static inline void waker_withdraw(struct waker *waker) {
    reactor_withdraw(waker->reactor, &waker->message);
}

#endif
