#include "cache/store/closer.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct closing {
    struct job job;
    const struct closer *closer;
    int fd;
};

static void close_now(struct job *job) {
    struct closing *closing = OWNER_OF(job, struct closing, job);
    close(closing->fd);
    free(closing);
}

static void close_unless_deleted(struct job *job) {
    struct closing *closing = OWNER_OF(job, struct closing, job);
    struct stat file;
    job->work = close_now;
    bool is_deleted = fstat(closing->fd, &file) == 0 && file.st_nlink == 0;
    if (!is_deleted || !workers_submit(closing->closer->write_pool, job))
        close_now(job);
}

void closer_close(const struct closer *closer, int fd) {
    struct closing *closing = malloc(sizeof *closing);
    if (closing)
        *closing = (struct closing){{.work = close_unless_deleted}, closer, fd};
    if (!closing || !workers_submit(closer->read_pool, &closing->job)) {
        close(fd);
        free(closing);
    }
}
