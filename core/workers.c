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

static void open_result(struct letter *letter) {
    struct job *job = OWNER_OF(letter, struct job, letter);
    job->done(job);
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
        bool reports = job->done != NULL;
        job->work(job);
        if (reports) {
            job->letter.open = open_result;
            reactor_post(job->reactor, &job->letter);
        }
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
