#include "core/pipe.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define PIPE_SIZE (256 * KIB)
#define PIPE_LIMIT 64
#define SPARE_TIME (2 * SECOND)

static void destroy(struct pipe *pipe) {
    close(pipe->ends[0]);
    close(pipe->ends[1]);
    pipe->pool->count--;
    free(pipe);
}

static void expire(struct expiry *expiry) {
    destroy(OWNER_OF(expiry, struct pipe, expiry));
}

void pipe_pool_init(struct pipe_pool *pool, struct reactor *reactor) {
    pool->reactor = reactor;
    pool->count = pool->stalled_users = 0;
    expiry_queue_init(&pool->spare, reactor, SPARE_TIME, expire);
}

void pipe_pool_free(struct pipe_pool *pool) {
    expiry_queue_empty(&pool->spare);
    assert(!pool->count && !pool->stalled_users);
}

struct pipe *pipe_take(struct pipe_pool *pool) {
    struct link *latest = list_last(&pool->spare.items);
    if (latest) {
        link_remove(latest);
        return OWNER_OF(latest, struct pipe, expiry.link);
    }
    struct pipe *pipe = pool->count < PIPE_LIMIT ? calloc(1, sizeof *pipe) : NULL;
    if (!pipe || pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) != 0) {
        free(pipe);
        return NULL;
    }
    fcntl(pipe->ends[1], F_SETPIPE_SZ, (int)PIPE_SIZE); /* if refused, it works at its usual size */
    pipe->pool = pool;
    pool->count++;
    return pipe;
}

void pipe_return(struct pipe *pipe) {
    if (pipe && pipe->length)
        destroy(pipe);
    else if (pipe)
        expiry_start(&pipe->pool->spare, &pipe->expiry);
}

enum io pipe_fill(struct pipe *pipe, struct sock *from, uint64_t limit) {
    if (!from->readable)
        return IO_WAIT;
    from->is_drained = false;
    ssize_t moved = splice(from->fd, NULL, pipe->ends[1], NULL, MIN(limit, GIB),
                           SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    enum io outcome = sock_outcome(moved, &from->readable, &pipe->length);
    sock_meter(from, pipe->length);
    return outcome;
}

enum io pipe_drain(struct pipe *pipe, struct sock *to, size_t *count) {
    *count = 0;
    if (!to->writable)
        return IO_WAIT;
    ssize_t moved =
        splice(pipe->ends[0], NULL, to->fd, NULL, pipe->length, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    enum io outcome = sock_outcome(moved, &to->writable, count);
    pipe->length -= *count;
    return outcome;
}
