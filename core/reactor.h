/* One thread's event loop. Unless a function says otherwise, only that thread may call it (or any
 * single thread, while the loop is not running).
 *
 * A state machine that waits for something hands it a task. The other side schedules the task and
 * never calls back directly, so no machine is entered twice or freed beneath its own feet. */
#ifndef CORE_REACTOR_H
#define CORE_REACTOR_H

#include <assert.h>
#include <event2/event.h>
#include <event2/event_struct.h>

#include "core/clock.h"
#include "core/counter.h"
#include "core/list.h"
#include "core/mailbox.h"

#define REACTOR_SCRATCH_SIZE (256 * KIB)

struct task {
    struct link link;
    void (*run)(struct task *task);
};

struct reactor {
    struct event_base *base;
    struct mailbox mailbox;
    struct event mailbox_event;
    struct list tasks, due; /* for the next pass of the loop, and for the rest of this one */
    char *scratch; /* REACTOR_SCRATCH_SIZE bytes, for use until control returns to the loop */
    bool stopping;
    bool has_timed_out; /* a timer has expired in this pass */
    unsigned edges;     /* sockets that the last look found ready */

    /* Written here and read by other threads. */
    struct counter awake_since;       /* steady microseconds; 0 while it sleeps */
    struct counter busy_microseconds; /* in all */
    struct counter turns;             /* tasks and callbacks begun */
    const char *_Atomic activity;     /* a string constant that names the stage being run */
};

/* False if memory or descriptors ran out; reactor_free is then still due. */
bool reactor_init(struct reactor *reactor);
void reactor_free(struct reactor *reactor);

/* Runs the loop on the calling thread until reactor_stop. */
void reactor_run(struct reactor *reactor);
void reactor_stop(struct reactor *reactor);
/* After the loop and everything that posts to it have stopped: opens the remaining messages. */
void reactor_drain(struct reactor *reactor);

/* For assertions: false if the calling thread runs another reactor. */
bool reactor_is_mine(const struct reactor *reactor);

/* The steady time at which this pass of the loop began. */
static inline int64_t reactor_now_in_microseconds(struct reactor *reactor) {
    if (!counter_get(&reactor->awake_since))
        counter_set(&reactor->awake_since, (uint64_t)clock_microseconds(CLOCK_MONOTONIC));
    return (int64_t)counter_get(&reactor->awake_since);
}

static inline int64_t reactor_now(struct reactor *reactor) {
    return reactor_now_in_microseconds(reactor) / 1000;
}

/* Tells the watchdog that the reactor is awake, and what it runs. Call it first in every libevent
 * callback. */
void reactor_note(struct reactor *reactor, const char *activity);

/* The same from within a task, where the reactor is known to be awake. */
static inline void reactor_note_stage(struct reactor *reactor, const char *stage) {
    assert(reactor_is_mine(reactor));
    atomic_store_explicit(&reactor->activity, stage, memory_order_relaxed);
}

/* Runs the task once, after the events now being handled. A task scheduled by a task runs after the
 * next look at the sockets, so a machine yields by scheduling itself. */
static inline void reactor_schedule(struct reactor *reactor, struct task *task) {
    if (!link_is_listed(&task->link))
        list_append(&reactor->tasks, &task->link);
}

/* Runs the task once, after the others of this pass and before the reactor next sleeps. */
static inline void reactor_defer(struct reactor *reactor, struct task *task) {
    if (!link_is_listed(&task->link))
        list_append(&reactor->due, &task->link);
}

static inline void task_cancel(struct task *task) {
    link_remove(&task->link);
}

/* Any thread. */
void reactor_post(struct reactor *reactor, struct message *message);
/* Takes back a message that nobody can post again. */
void reactor_withdraw(struct reactor *reactor, struct message *message);

#endif
