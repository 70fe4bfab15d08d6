#include "proxy/access/basic_auth.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proxy/access/throttle.h"
#include "proxy/access/verdict_cache.h"
#include "tests/unit/test.h"

/* The SHA-1 of "abc", from FIPS 180, and that of nothing. */
#define ABC "{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=\n"
#define OTHER "{SHA}2jmj7l5rSw0yVb/vlWAYkK/YBwk=\n"
#define QUEUE_LIMIT 16

static struct user_list *users;
static struct basic_auth basic_auth;
static struct workers *worker;
static struct reactor reactors[2];
static struct task wakes[COUNT_OF(reactors)];
static int64_t now;
static size_t live_count;
static sem_t has_paused, may_go_on;

static void load_users(const char *text) {
    char path[] = "/tmp/larder-users-XXXXXX";
    int fd = mkstemp(path);
    dprintf(fd, "%s", text);
    close(fd);
    struct buffer errors = {0};
    user_list_free(users);
    basic_auth.users = users = user_list_load(
        path, (struct place){0}, &(struct faults){.text = &errors}, &(struct warnings){0});
    unlink(path);
    assert_non_null(users);
}

static void ignore(struct task *task) {
    (void)task;
}

static int set_up(void **state) {
    (void)state;
    load_users("ann:" ABC);
    now = clock_steady();
    sem_init(&has_paused, 0, 0);
    sem_init(&may_go_on, 0, 0);
    memset(reactors, 0, sizeof reactors);
    wakes[0] = wakes[1] = (struct task){.run = ignore};
    basic_auth.verifier = verifier_new();
    worker = workers_start("worker", 1, QUEUE_LIMIT);
    return !basic_auth.verifier || !worker || !reactor_init(&reactors[0]) ||
           !reactor_init(&reactors[1]);
}

static int tear_down(void **state) {
    (void)state;
    workers_free(worker);
    for (size_t i = 0; i < COUNT_OF(reactors); i++) {
        reactor_drain(&reactors[i]);
        reactor_free(&reactors[i]);
    }
    verifier_free(basic_auth.verifier);
    user_list_free(users);
    users = NULL;
    return live_count != 0;
}

static void stand_still(struct job *job) {
    (void)job;
    sem_post(&has_paused);
    sem_wait(&may_go_on);
}

/* Returns once the worker has done all that was queued, and takes nothing more. */
static void pause_worker(void) {
    static struct job job = {.work = stand_still};
    assert_true(workers_submit(worker, &job));
    sem_wait(&has_paused);
}

static void finish_checks(void) {
    sem_post(&may_go_on);
    pause_worker();
    sem_post(&may_go_on);
    for (size_t i = 0; i < COUNT_OF(reactors); i++)
        reactor_drain(&reactors[i]);
}

static void destroy(struct job *job) {
    live_count--;
    free(OWNER_OF(job, struct login_attempt, job));
}

static struct login_attempt *begin(const char *login, const char *from) {
    struct login_attempt *attempt = malloc(sizeof *attempt);
    assert_non_null(attempt);
    *attempt = (struct login_attempt){
        .job.destroy = destroy,
        .credentials = {.name_length = strcspn(login, ":"), .length = strlen(login)},
        .is_guess = true};
    snprintf(attempt->credentials.text, sizeof attempt->credentials.text, "%s", login);
    assert_true(address_parse(span_of(from), &attempt->client));
    size_t side = live_count++ % COUNT_OF(reactors);
    basic_auth_check(&basic_auth, attempt, worker, &reactors[side], &wakes[side], now);
    return attempt;
}

static enum login_verdict end(struct login_attempt *attempt) {
    assert_false(attempt->job.is_running);
    enum login_verdict verdict = attempt->verdict;
    basic_auth_drop(attempt);
    return verdict;
}

enum source { FROM_MEMORY, FROM_WORKER };

static enum login_verdict ask(enum source expected, const char *login, const char *from) {
    pause_worker();
    struct login_attempt *attempt = begin(login, from);
    enum source source = attempt->job.is_running ? FROM_WORKER : FROM_MEMORY;
    finish_checks();
    assert_int_equal(source, expected);
    return end(attempt);
}

TEST(a_verdict_is_remembered_for_a_while_and_for_that_password_alone) {
    assert_int_equal(ask(FROM_WORKER, "ann:abc", "10.0.0.1"), LOGIN_ACCEPTED);
    assert_int_equal(ask(FROM_MEMORY, "ann:abc", "10.0.0.2"), LOGIN_ACCEPTED);
    assert_int_equal(ask(FROM_WORKER, "ann:abd", "10.0.0.1"), LOGIN_REFUSED);
    now += VERDICT_LIFETIME;
    assert_int_equal(ask(FROM_WORKER, "ann:abc", "10.0.0.1"), LOGIN_ACCEPTED);
}

TEST(a_verdict_lasts_for_just_as_long_as_the_hash) {
    assert_int_equal(ask(FROM_WORKER, "ann:abc", "10.0.0.1"), LOGIN_ACCEPTED);
    load_users("bob:" OTHER "ann:" ABC);
    assert_int_equal(ask(FROM_MEMORY, "ann:abc", "10.0.0.1"), LOGIN_ACCEPTED);
    assert_int_equal(ask(FROM_WORKER, "bob:abc", "10.0.0.1"), LOGIN_REFUSED);
    load_users("bob:" ABC "ann:" OTHER);
    assert_int_equal(ask(FROM_WORKER, "ann:abc", "10.0.0.1"), LOGIN_REFUSED);
    assert_int_equal(ask(FROM_WORKER, "bob:abc", "10.0.0.1"), LOGIN_ACCEPTED);
    load_users("ann:" ABC); /* the stand-in for bob, with his password */
    assert_int_equal(ask(FROM_WORKER, "bob:abc", "10.0.0.1"), LOGIN_REFUSED);
}

TEST(identical_attempts_share_a_check_that_outlives_its_first_client_and_its_users) {
    struct login_attempt *crowd[10 * QUEUE_LIMIT];
    pause_worker();
    struct login_attempt *leaver = begin("ann:abc", "10.0.0.1");
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        crowd[i] = begin(i % 3 ? "ann:abc" : "ann:old", "10.0.0.1");
    basic_auth_drop(leaver);
    load_users("ann:" OTHER);
    struct login_attempt *latecomer = begin("ann:abc", "10.0.0.1");
    finish_checks();
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        assert_int_equal(end(crowd[i]), i % 3 ? LOGIN_ACCEPTED : LOGIN_REFUSED);
    assert_int_equal(end(latecomer), LOGIN_REFUSED);
}

TEST(guesses_that_are_queued_stop_a_whole_network_and_nobody_who_shares_their_check) {
    struct login_attempt *guesses[THROTTLE_FREE_FAILURES];
    pause_worker();
    for (unsigned i = 0; i < COUNT_OF(guesses); i++) {
        char login[32], from[32];
        snprintf(login, sizeof login, "ann:%u", i);
        snprintf(from, sizeof from, "2001:db8::%u", i);
        guesses[i] = begin(login, from);
    }
    struct login_attempt *lucky = begin("ann:abc", "2001:db8::ff");
    struct login_attempt *owner = begin("ann:abc", "10.0.0.1");
    finish_checks();
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        assert_int_equal(end(guesses[i]), LOGIN_REFUSED);
    assert_int_equal(end(lucky), LOGIN_THROTTLED);
    assert_int_equal(end(owner), LOGIN_ACCEPTED);
    assert_int_equal(ask(FROM_MEMORY, "ann:abc", "2001:db8::1"), LOGIN_THROTTLED);
}

TEST(one_guess_is_forgiven_at_a_time) {
    static struct throttle throttle;
    struct address client = {{10, 0, 0, 1}, 0, ADDRESS_V4};
    for (unsigned i = 0; i < THROTTLE_FREE_FAILURES; i++)
        throttle_charge(&throttle, &client, DAY);
    assert_true(throttle_holds_back(&throttle, &client, DAY));
    int64_t later = DAY + THROTTLE_FAILURE_COST;
    assert_false(throttle_holds_back(&throttle, &client, later));
    throttle_charge(&throttle, &client, later);
    assert_true(throttle_holds_back(&throttle, &client, later));
}

TEST(credentials_of_any_length_are_read_or_refused_within_their_room) {
    char value[2048] = "Basic Ojo6"; /* ":::" */
    struct credentials credentials;
    for (size_t length = strlen(value); length + 1 < sizeof value; value[length++] = 'e') {
        size_t encoded = length - strlen("Basic ");
        assert_int_equal(credentials_parse((struct span){value, length}, &credentials),
                         encoded % 4 == 0 && encoded / 4 * 3 < sizeof credentials.text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
#define WITH_BASIC_AUTH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
        WITH_BASIC_AUTH(a_verdict_is_remembered_for_a_while_and_for_that_password_alone),
        WITH_BASIC_AUTH(a_verdict_lasts_for_just_as_long_as_the_hash),
        WITH_BASIC_AUTH(
            identical_attempts_share_a_check_that_outlives_its_first_client_and_its_users),
        WITH_BASIC_AUTH(
            guesses_that_are_queued_stop_a_whole_network_and_nobody_who_shares_their_check),
        cmocka_unit_test(one_guess_is_forgiven_at_a_time),
        cmocka_unit_test(credentials_of_any_length_are_read_or_refused_within_their_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
