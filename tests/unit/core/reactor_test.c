/* The reactor, and what reaches it: tasks, timers, messages and finished jobs. */
#include <semaphore.h>

#include "core/clock.h"
#include "core/thread.h"
#include "core/timer.h"
#include "core/workers.h"
#include "tests/unit/test.h"

static struct reactor reactor;

static int set_up(void **state) {
    (void)state;
    return !reactor_init(&reactor);
}

static int tear_down(void **state) {
    (void)state;
    reactor_free(&reactor);
    return 0;
}

struct counted_task {
    struct task task;
    int runs;
};

static void count_and_stop(struct task *task) {
    OWNER_OF(task, struct counted_task, task)->runs++;
    reactor_stop(&reactor);
}

static void count_and_yield(struct task *task) {
    OWNER_OF(task, struct counted_task, task)->runs++;
    reactor_schedule(&reactor, task);
}

TEST(a_task_runs_once_unless_it_is_cancelled) {
    struct counted_task twice = {.task.run = count_and_stop}, cancelled = twice;
    reactor_schedule(&reactor, &twice.task);
    reactor_schedule(&reactor, &cancelled.task);
    reactor_schedule(&reactor, &twice.task);
    task_cancel(&cancelled.task);
    reactor_run(&reactor);
    assert_true(twice.runs == 1 && cancelled.runs == 0);
}

TEST(a_task_that_yields_starves_no_timer) {
    struct counted_task busy = {.task.run = count_and_yield}, end = {.task.run = count_and_stop};
    struct timer timer;
    timer_init(&timer, &reactor, &end.task);
    timer_start(&timer, 5);
    reactor_schedule(&reactor, &busy.task);
    reactor_run(&reactor);
    task_cancel(&busy.task);
    assert_true(busy.runs > 0 && timer.expired && !timer_is_running(&timer));
}

static struct counted_task deferred = {.task.run = count_and_stop};

static void defer_and_stop(struct task *task) {
    reactor_defer(&reactor, &deferred.task);
    OWNER_OF(task, struct counted_task, task)->runs = deferred.runs + 1;
    reactor_stop(&reactor);
}

TEST(a_deferred_task_runs_last_in_the_same_pass) {
    struct counted_task first = {.task.run = defer_and_stop}, second = first;
    reactor_schedule(&reactor, &first.task);
    reactor_schedule(&reactor, &second.task);
    reactor_run(&reactor);
    assert_true(first.runs == 1 && second.runs == 1 && deferred.runs == 1);
}

TEST(a_timer_keeps_to_its_latest_deadline) {
    static const int64_t delays[][2] = {{1, 30}, {HOUR, 30}};
    struct counted_task due = {.task.run = count_and_stop}, never = due;
    struct timer timer, stopped;
    timer_init(&timer, &reactor, &due.task);
    timer_init(&stopped, &reactor, &never.task);
    timer_start(&stopped, 1);
    timer_stop(&stopped);
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        int64_t began = reactor_now(&reactor);
        timer_start(&timer, delays[i][0]);
        timer_start(&timer, delays[i][1]);
        assert_false(timer.expired);
        reactor_run(&reactor);
        assert_true(timer.expired && clock_steady() - began >= delays[i][1]);
    }
    assert_true(due.runs == 2 && never.runs == 0);
}

#define SENDERS 4
#define MESSAGES_EACH 2000

struct numbered_message {
    struct message message;
    int sender, number;
};

static struct numbered_message messages[SENDERS][MESSAGES_EACH];
static int next_number[SENDERS], opened;

static void open_in_order(struct message *message) {
    const struct numbered_message *numbered = OWNER_OF(message, struct numbered_message, message);
    assert_int_equal(numbered->number, next_number[numbered->sender]++);
    if (++opened == SENDERS * MESSAGES_EACH)
        reactor_stop(&reactor);
}

static void *send_messages(void *argument) {
    int sender = *(const int *)argument;
    for (int i = 0; i < MESSAGES_EACH; i++) {
        messages[sender][i] = (struct numbered_message){{.handle = open_in_order}, sender, i};
        reactor_post(&reactor, &messages[sender][i].message);
    }
    return NULL;
}

TEST(messages_from_many_threads_all_arrive_in_order) {
    static int senders[SENDERS] = {0, 1, 2, 3};
    pthread_t threads[SENDERS];
    for (int i = 0; i < SENDERS; i++)
        assert_true(thread_start(&threads[i], "sender", send_messages, &senders[i]));
    reactor_run(&reactor);
    for (int i = 0; i < SENDERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(next_number[i], MESSAGES_EACH);
    }
}

static struct message withdrawn;

static void withdraw_the_other(struct message *message) {
    (void)message;
    opened++;
    reactor_withdraw(&reactor, &withdrawn);
}

TEST(a_message_waits_once_and_may_be_withdrawn_by_another) {
    struct message repeated = withdrawn = (struct message){.handle = withdraw_the_other};
    opened = 0;
    reactor_post(&reactor, &repeated);
    reactor_post(&reactor, &withdrawn);
    reactor_post(&reactor, &repeated);
    reactor_drain(&reactor);
    assert_int_equal(opened, 1);
}

struct gated_job {
    struct job job;
    pthread_t worked_on, reported_on;
};

static sem_t began, may_finish;

static void work_at_gate(struct job *job) {
    OWNER_OF(job, struct gated_job, job)->worked_on = pthread_self();
    sem_post(&began);
    sem_wait(&may_finish);
}

static void report(struct job *job) {
    OWNER_OF(job, struct gated_job, job)->reported_on = pthread_self();
    reactor_stop(&reactor);
}

TEST(workers_bound_their_queue_and_report_on_the_reactor) {
    struct gated_job running = {.job = {.work = work_at_gate, .done = report, .reactor = &reactor}};
    struct gated_job queued = running, refused = running;
    sem_init(&began, 0, 0);
    sem_init(&may_finish, 0, 0);
    struct workers *workers = workers_start("worker", 1, 1);
    assert_true(workers_submit(workers, &running.job));
    sem_wait(&began);
    assert_true(workers_submit(workers, &queued.job));
    assert_false(workers_submit(workers, &refused.job));

    sem_post(&may_finish);
    reactor_run(&reactor);
    assert_false(pthread_equal(running.worked_on, pthread_self()));
    assert_true(pthread_equal(running.reported_on, pthread_self()));

    sem_post(&may_finish);
    workers_stop(workers);
    assert_false(workers_submit(workers, &refused.job));
    reactor_drain(&reactor);
    assert_true(pthread_equal(queued.reported_on, pthread_self()));
    workers_free(workers);
}

#define WITH_REACTOR(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_REACTOR(a_task_runs_once_unless_it_is_cancelled),
        WITH_REACTOR(a_task_that_yields_starves_no_timer),
        WITH_REACTOR(a_deferred_task_runs_last_in_the_same_pass),
        WITH_REACTOR(a_timer_keeps_to_its_latest_deadline),
        WITH_REACTOR(messages_from_many_threads_all_arrive_in_order),
        WITH_REACTOR(a_message_waits_once_and_may_be_withdrawn_by_another),
        WITH_REACTOR(workers_bound_their_queue_and_report_on_the_reactor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
