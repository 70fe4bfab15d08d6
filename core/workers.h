/* A pool of threads for work that may block. */
#ifndef CORE_WORKERS_H
#define CORE_WORKERS_H

#include "core/reactor.h"

/* Embedded in a struct that owns everything `work` touches. A job has one of three endings. With
 * `destroy`, a state machine waits for it and may walk away: see job_start. With `done`, that runs
 * on `reactor`. With neither, nobody is told, and `work` may free the job. */
struct job {
    void (*work)(struct job *job); /* on a worker */
    void (*done)(struct job *job);
    void (*destroy)(struct job *job); /* on the reactor */
    struct reactor *reactor;
    bool is_running; /* until it is false, the results may not be read */

    struct task *wake;
    struct link link;
    struct message message;
};

struct workers;

/* NULL if threads or memory ran out. */
struct workers *workers_start(const char *name, unsigned threads, size_t queue_limit);

/* Any thread. False, with nothing done, if the queue is full or the pool has stopped. */
bool workers_submit(struct workers *workers, struct job *job);

/* Finishes the queued jobs and ends the threads. Both accept NULL. */
void workers_stop(struct workers *workers);
void workers_free(struct workers *workers);

/* The rest is for a job with `destroy`, and for its reactor's thread. */

/* `wake` is scheduled when it has run. False if the pool is too busy; job_drop must still be
 * called. */
bool job_start(struct job *job, struct workers *workers, struct reactor *reactor,
               struct task *wake);
/* For one that another thread does by its own means, in place of `work`. It runs until that thread
 * calls job_complete, after which it may not touch it. */
void job_await(struct job *job, struct reactor *reactor, struct task *wake);
void job_complete(struct job *job);
/* Destroys it, now or when it has run. */
void job_drop(struct job *job);

#endif
