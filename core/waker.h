/* Lets any thread schedule one task on its reactor. */
#ifndef CORE_WAKER_H
#define CORE_WAKER_H

#include "core/reactor.h"

struct waker {
    struct letter letter;
    struct reactor *reactor;
    struct task *task;
};

static inline void waker_open(struct letter *letter) {
    struct waker *waker = OWNER_OF(letter, struct waker, letter);
    reactor_schedule(waker->reactor, waker->task);
}

static inline void waker_init(struct waker *waker, struct reactor *reactor, struct task *task) {
    *waker = (struct waker){{.open = waker_open}, reactor, task};
}

/* Any thread. */
static inline void waker_wake(struct waker *waker) {
    reactor_post(waker->reactor, &waker->letter);
}

/* Due before its memory is freed, once no other thread can reach it. */
static inline void waker_withdraw(struct waker *waker) {
    reactor_withdraw(waker->reactor, &waker->letter);
}

#endif
