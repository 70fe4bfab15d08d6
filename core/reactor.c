#include "core/reactor.h"

#include <stdlib.h>
#include <sys/eventfd.h>

/* libevent asks epoll for 32 events at first, and for up to 4,096 once that proves too few. */
#define FULL_LOOK 16
#define LOOK_LIMIT 64

static _Thread_local const struct reactor *running;

bool reactor_is_mine(const struct reactor *reactor) {
    return !running || running == reactor;
}

static void on_mailbox(evutil_socket_t event_fd, short what, void *argument) {
    (void)what;
    struct reactor *reactor = argument;
    eventfd_t count;
    eventfd_read(event_fd, &count);
    reactor_note(reactor, "mailbox");
    mailbox_deliver(&reactor->mailbox);
}

static struct event_base *new_base(void) {
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

bool reactor_init(struct reactor *reactor) {
    *reactor = (struct reactor){.activity = "start"};
    list_init(&reactor->tasks);
    list_init(&reactor->due);
    if (!mailbox_init(&reactor->mailbox) || !(reactor->base = new_base()))
        return false;
    event_assign(&reactor->mailbox_event, reactor->base, reactor->mailbox.event_fd,
                 EV_READ | EV_PERSIST, on_mailbox, reactor);
    reactor->scratch = malloc(REACTOR_SCRATCH_SIZE);
    return reactor->scratch && event_add(&reactor->mailbox_event, NULL) == 0;
}

void reactor_free(struct reactor *reactor) {
    if (reactor->base) {
        event_del(&reactor->mailbox_event);
        event_base_free(reactor->base);
    }
    mailbox_free(&reactor->mailbox);
    free(reactor->scratch);
}

void reactor_note(struct reactor *reactor, const char *activity) {
    reactor_now(reactor);
    counter_add(&reactor->turns, 1);
    reactor_note_stage(reactor, activity);
}

static void run_messages_and_tasks(struct reactor *reactor) {
    if (mailbox_has_messages(&reactor->mailbox)) {
        reactor_note(reactor, "mailbox");
        mailbox_deliver(&reactor->mailbox);
    }
    list_take_all(&reactor->due, &reactor->tasks);
    for (struct link *link; (link = list_shift(&reactor->due));) {
        struct task *task = OWNER_OF(link, struct task, link);
        reactor_note(reactor, "task");
        task->run(task);
    }
}

static void end_pass(struct reactor *reactor) {
    uint64_t began = counter_get(&reactor->awake_since);
    if (began)
        counter_add(&reactor->busy_microseconds,
                    (uint64_t)clock_microseconds(CLOCK_MONOTONIC) - began);
    counter_set(&reactor->awake_since, 0);
}

static bool has_work(const struct reactor *reactor) {
    return !list_is_empty(&reactor->tasks) || !list_is_empty(&reactor->due) ||
           mailbox_has_messages(&reactor->mailbox);
}

/* After the process has been stopped, epoll returns no events and every timer is due. And one look
 * shows only so many sockets. So all are looked at before any task believes a timeout. */
static void catch_up_with_sockets(struct reactor *reactor) {
    unsigned looks = 0;
    do {
        reactor->edges = 0;
        event_base_loop(reactor->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    } while (reactor->edges >= FULL_LOOK && ++looks < LOOK_LIMIT);
    reactor->has_timed_out = false;
}

void reactor_run(struct reactor *reactor) {
    running = reactor;
    while (!reactor->stopping) {
        end_pass(reactor);
        event_base_loop(reactor->base, EVLOOP_ONCE | (has_work(reactor) ? EVLOOP_NONBLOCK : 0));
        if (reactor->has_timed_out)
            catch_up_with_sockets(reactor);
        run_messages_and_tasks(reactor);
    }
    end_pass(reactor);
    reactor->stopping = false;
    running = NULL;
}

void reactor_stop(struct reactor *reactor) {
    assert(reactor_is_mine(reactor));
    reactor->stopping = true;
}

void reactor_drain(struct reactor *reactor) {
    while (has_work(reactor))
        run_messages_and_tasks(reactor);
}

void reactor_post(struct reactor *reactor, struct message *message) {
    mailbox_post(&reactor->mailbox, message, running != reactor);
}

void reactor_withdraw(struct reactor *reactor, struct message *message) {
    assert(reactor_is_mine(reactor));
    mailbox_withdraw(&reactor->mailbox, message);
}
