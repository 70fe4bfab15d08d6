/* The hosts that one reactor is asked for most, in a table of fixed size.
 *
 * A host's hash picks a set of four places, in which Misra and Gries's rule applies: when the set
 * is full, a newcomer takes a point from each holder, and gets the place of one that has none left.
 * So a host with more than a fifth of its set's requests is always there. Its figures count from
 * when it got its place. */
#ifndef PROXY_ACCOUNTING_TOP_HOSTS_H
#define PROXY_ACCOUNTING_TOP_HOSTS_H

#include <pthread.h>

#include "core/counter.h"
#include "core/span.h"

#define TOP_HOSTS_SETS 64
#define TOP_HOSTS_WAYS 4
#define TOP_HOSTS_LIMIT ((size_t)TOP_HOSTS_SETS * TOP_HOSTS_WAYS)
#define TOP_HOSTS_NAME_SIZE 256

#define HOST_FIGURES(X)                                                                            \
    X(REQUESTS, "requests")                                                                        \
    X(HITS, "hits")                                                                                \
    X(BYTES, "bytes")                                                                              \
    X(BYTES_FROM_CACHE, "bytes_from_cache")

enum host_figure {
#define X(id, name) HOST_##id,
    HOST_FIGURES(X)
#undef X
        HOST_FIGURE_COUNT
};

struct top_hosts {
    /* Guards `names`, and is taken only when a place changes hands. Nothing is locked under it. */
    pthread_mutex_t lock;
    uint64_t hashes[TOP_HOSTS_LIMIT], points[TOP_HOSTS_LIMIT];
    struct counter figures[TOP_HOSTS_LIMIT][HOST_FIGURE_COUNT];
    char names[TOP_HOSTS_LIMIT][TOP_HOSTS_NAME_SIZE];
};

struct host_total {
    uint64_t figures[HOST_FIGURE_COUNT];
    char name[TOP_HOSTS_NAME_SIZE];
};

/* For a zeroed table. */
void top_hosts_init(struct top_hosts *hosts);
/* For the owning reactor. */
void top_hosts_add(struct top_hosts *hosts, struct span host,
                   const uint64_t figures[HOST_FIGURE_COUNT]);
/* Any thread. Returns how many it has copied. */
size_t top_hosts_read(struct top_hosts *hosts, struct host_total totals[TOP_HOSTS_LIMIT]);

#endif
