/* One reactor's pipes, through which splice moves bytes from socket to socket without a copy. */
#ifndef CORE_PIPE_H
#define CORE_PIPE_H

#include "core/expiry.h"
#include "core/sock.h"

struct pipe {
    struct pipe_pool *pool;
    struct expiry expiry;
    int ends[2];
    size_t length; /* of what it holds */
};

struct pipe_pool {
    struct reactor *reactor;
    struct expiry_queue spare;
    size_t count;
    size_t stalled_users; /* transfers that wait for their receivers, as they count themselves */
};

void pipe_pool_init(struct pipe_pool *pool, struct reactor *reactor);
/* Every pipe must have been returned. */
void pipe_pool_free(struct pipe_pool *pool);

/* NULL if too many are in use or descriptors ran out: bytes must then be copied. */
struct pipe *pipe_take(struct pipe_pool *pool);
/* What it still holds is lost. Accepts NULL. */
void pipe_return(struct pipe *pipe);

/* Both sockets must be plain. Only an empty pipe may be filled. */
enum io pipe_fill(struct pipe *pipe, struct sock *from, uint64_t limit);
enum io pipe_drain(struct pipe *pipe, struct sock *to, size_t *count);

#endif
