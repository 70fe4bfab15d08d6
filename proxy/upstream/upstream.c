#include "proxy/upstream/upstream.h"

bool upstream_init(struct upstream *upstream, int64_t idle_timeout) {
    list_init(&upstream->detached_fetches);
    pipe_pool_init(&upstream->pipes, upstream->reactor);
    return pool_init(&upstream->pool, upstream->reactor, idle_timeout);
}

void upstream_free(struct upstream *upstream) {
    pool_free(&upstream->pool);
    pipe_pool_free(&upstream->pipes);
    buffer_free(&upstream->head_text);
}
