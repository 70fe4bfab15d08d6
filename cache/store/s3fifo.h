/* The decisions of S3-FIFO eviction (Yang and others, SOSP 2023), by bytes. Whoever keeps the two
 * queues asks here what to do with them. For one thread.
 *
 * A new object waits in a small queue. If nobody asks for it there, it leaves only a ghost, so a
 * scan never reaches the main queue. There an object goes round once more for each recent hit. */
#ifndef CACHE_STORE_S3FIFO_H
#define CACHE_STORE_S3FIFO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define S3FIFO_HIT_LIMIT 3

/* The numbers are stored. */
enum s3fifo_queue { S3FIFO_SMALL = 0, S3FIFO_MAIN = 1, S3FIFO_QUEUES };

struct s3fifo_load {
    uint64_t objects[S3FIFO_QUEUES], bytes[S3FIFO_QUEUES];
};

static inline uint64_t s3fifo_objects(const struct s3fifo_load *load) {
    return load->objects[S3FIFO_SMALL] + load->objects[S3FIFO_MAIN];
}

static inline uint64_t s3fifo_bytes(const struct s3fifo_load *load) {
    return load->bytes[S3FIFO_SMALL] + load->bytes[S3FIFO_MAIN];
}

/* A zeroed one is ready. Without memory for ghosts it only decides less well. */
struct s3fifo {
    struct ghost_bucket *ghosts;
    size_t bucket_count;
    uint32_t departures; /* from the small queue; a ghost's age is measured in them */
    unsigned reprieves;  /* since the last eviction */
};

void s3fifo_free(struct s3fifo *policy);

/* The queue in which a new object starts. `capacity` is about what both queues may hold. */
enum s3fifo_queue s3fifo_admit(struct s3fifo *policy, const struct s3fifo_load *load,
                               uint64_t capacity, uint64_t hash, uint64_t bytes);

/* When room is needed, the queue whose oldest object is judged next. There must be an object. */
enum s3fifo_queue s3fifo_choose(const struct s3fifo_load *load);

enum s3fifo_verdict {
    S3FIFO_EVICT,
    S3FIFO_KEEP, /* at the young end of the main queue, with *hits as its count */
};

enum s3fifo_verdict s3fifo_judge(struct s3fifo *policy, const struct s3fifo_load *load,
                                 enum s3fifo_queue queue, uint64_t hash, unsigned *hits);

#endif
