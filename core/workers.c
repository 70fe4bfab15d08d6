#include "core/workers.h"

#include <stdlib.h>

#include "core/thread.h"

struct workers {
    pthread_mutex_t lock; /* guards `queue`, `queued` and `stopping`; nothing is locked under it */
    pthread_cond_t changed;
    struct list queue;
    size_t queued, queue_limit;
    bool stopping;
    unsigned thread_count;
    pthread_t threads[];
};

static void open_result(struct message *message) {
    struct job *job = OWNER_OF(message, struct job, message);
    job->is_running = false;
    if (job->done)
        job->done(job);
    else if (job->wake)
        reactor_schedule(job->reactor, job->wake);
    else
        job->destroy(job);
}

void job_complete(struct job *job) {
    job->message.handle = open_result;
    reactor_post(job->reactor, &job->message);
}

static struct job *await_job(struct workers *workers) {
    pthread_mutex_lock(&workers->lock);
    while (!workers->queued && !workers->stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    struct link *link = list_shift(&workers->queue);
    if (link)
        workers->queued--;
    pthread_mutex_unlock(&workers->lock);
    return link ? OWNER_OF(link, struct job, link) : NULL;
}

static void *work(void *argument) {
    for (struct job *job; (job = await_job(argument));) {
        bool reports = job->done || job->destroy;
        job->work(job);
        if (reports)
            job_complete(job);
    }
    return NULL;
}

struct workers *workers_start(const char *name, unsigned threads, size_t queue_limit) {
    struct workers *workers = calloc(1, sizeof *workers + threads * sizeof(pthread_t));
    if (!workers)
        return NULL;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    list_init(&workers->queue);
    workers->queue_limit = queue_limit;
    for (; workers->thread_count < threads; workers->thread_count++) {
        if (!thread_start(&workers->threads[workers->thread_count], name, work, workers)) {
            workers_free(workers);
            return NULL;
        }
    }
    return workers;
}

bool workers_submit(struct workers *workers, struct job *job) {
    pthread_mutex_lock(&workers->lock);
    bool accepted = !workers->stopping && workers->queued < workers->queue_limit;
    if (accepted) {
        list_append(&workers->queue, &job->link);
        workers->queued++;
    }
    pthread_mutex_unlock(&workers->lock);
    if (accepted)
        pthread_cond_signal(&workers->changed);
    return accepted;
}

void workers_stop(struct workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    while (workers->thread_count)
        pthread_join(workers->threads[--workers->thread_count], NULL);
}

void workers_free(struct workers *workers) {
    if (!workers)
        return;
    workers_stop(workers);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void job_await(struct job *job, struct reactor *reactor, struct task *wake) {
    job->reactor = reactor;
    job->wake = wake;
    job->is_running = true;
}

bool job_start(struct job *job, struct workers *workers, struct reactor *reactor,
               struct task *wake) {
    job_await(job, reactor, wake);
    if (!workers_submit(workers, job))
        job->is_running = false;
    return job->is_running;
}

void job_drop(struct job *job) {
    job->wake = NULL;
    if (!job->is_running)
        job->destroy(job);
}
