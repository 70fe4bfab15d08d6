#include "core/thread.h"

#include <errno.h>
#include <signal.h>

#include "core/macros.h"

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument) {
    static const int operator_signals[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t blocked, before;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(operator_signals); i++)
        sigaddset(&blocked, operator_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        errno = error;
    else
        pthread_setname_np(*thread, name);
    return !error;
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline) {
    struct timespec until = {.tv_sec = deadline / SECOND, .tv_nsec = deadline % SECOND * 1000000};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) != ETIMEDOUT;
}
