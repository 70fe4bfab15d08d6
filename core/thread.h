/* Starting threads and waiting between them. */
#ifndef CORE_THREAD_H
#define CORE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts a thread that shows as `name` (15 characters at most) and leaves the operator's signals
 * to the main thread. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* pthread_cond_wait up to a deadline on the steady clock. False once it has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline);

#endif
