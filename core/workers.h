/* A pool of threads for work that may block. */
#ifndef CORE_WORKERS_H
#define CORE_WORKERS_H

#include "core/reactor.h"

/* Embedded in a struct that owns everything `work` touches. A requester that leaves early marks
 * that struct, and `done` frees it. */
struct job {
    void (*work)(struct job *job); /* on a worker */
    void (*done)(struct job *job); /* then on `reactor`; if NULL, `work` may free the job */
    struct reactor *reactor;
    struct link link;
    struct letter letter;
};

struct workers;

/* NULL if threads or memory ran out. */
struct workers *workers_start(const char *name, unsigned threads, size_t queue_limit);

/* Any thread. False, with nothing done, if the queue is full or the pool has stopped. */
bool workers_submit(struct workers *workers, struct job *job);

/* Finishes the queued jobs and ends the threads. Both accept NULL. */
void workers_stop(struct workers *workers);
void workers_free(struct workers *workers);

#endif
