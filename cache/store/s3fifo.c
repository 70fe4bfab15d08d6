#include "cache/store/s3fifo.h"

#include <stdlib.h>

#include "core/macros.h"

#define SMALL_SHARE 10 /* the small queue's part of the whole is one in so many */
#define GHOST_WAYS 8
/* When every object has been hit, the queues would turn three times before any room appeared, and
 * each move is a write to the disk. */
#define REPRIEVE_LIMIT 256

struct ghost {
    uint32_t mark; /* 0 for none */
    uint32_t departure;
};

struct ghost_bucket {
    struct ghost ways[GHOST_WAYS];
};

static uint32_t mark_of(uint64_t hash) {
    return (uint32_t)(hash >> 32) | 1;
}

static struct ghost *ways_for(const struct s3fifo *policy, uint32_t mark) {
    return policy->ghosts[(uint64_t)mark * policy->bucket_count >> 32].ways;
}

static uint32_t age_of(const struct s3fifo *policy, const struct ghost *ghost) {
    return ghost->mark ? policy->departures - ghost->departure : UINT32_MAX;
}

static void place_ghost(struct s3fifo *policy, struct ghost ghost) {
    struct ghost *ways = ways_for(policy, ghost.mark), *oldest = ways;
    for (size_t i = 1; i < GHOST_WAYS; i++)
        if (age_of(policy, &ways[i]) > age_of(policy, oldest))
            oldest = &ways[i];
    *oldest = ghost;
}

/* As many as the cache would hold of the objects that are new now. By its present count, a cache
 * full of a few large objects would forget the small ones before they came again. */
static uint64_t ghost_count(const struct s3fifo_load *load) {
    uint64_t objects = load->objects[S3FIFO_SMALL];
    uint64_t usual = objects ? load->bytes[S3FIFO_SMALL] / objects : 0;
    return MAX(s3fifo_objects(load),
               usual ? MIN(s3fifo_bytes(load) / usual, 2 * SMALL_SHARE * objects) : 0);
}

/* Keeps between one and two ways for each. */
static void fit_ghosts(struct s3fifo *policy, uint64_t objects) {
    size_t least = objects / GHOST_WAYS + 1, count = least + least / 2;
    if (policy->bucket_count >= least && policy->bucket_count <= 2 * least)
        return;
    struct ghost_bucket *buckets = calloc(count, sizeof *buckets);
    if (!buckets)
        return;
    struct s3fifo before = *policy;
    policy->ghosts = buckets;
    policy->bucket_count = count;
    for (size_t i = 0; i < before.bucket_count; i++)
        for (size_t way = 0; way < GHOST_WAYS; way++)
            if (before.ghosts[i].ways[way].mark)
                place_ghost(policy, before.ghosts[i].ways[way]);
    s3fifo_free(&before);
}

static bool take_ghost(struct s3fifo *policy, uint64_t hash, uint64_t age_limit) {
    if (!policy->ghosts)
        return false;
    struct ghost *ways = ways_for(policy, mark_of(hash));
    for (size_t i = 0; i < GHOST_WAYS; i++) {
        if (ways[i].mark == mark_of(hash) && age_of(policy, &ways[i]) < age_limit) {
            ways[i].mark = 0;
            return true;
        }
    }
    return false;
}

void s3fifo_free(struct s3fifo *policy) {
    free(policy->ghosts);
    *policy = (struct s3fifo){0};
}

enum s3fifo_queue s3fifo_admit(struct s3fifo *policy, const struct s3fifo_load *load,
                               uint64_t capacity, uint64_t hash, uint64_t bytes) {
    /* The next arrival would push so large an object out of the small queue. */
    bool too_large = bytes > capacity / SMALL_SHARE / 2;
    return take_ghost(policy, hash, ghost_count(load)) || too_large ? S3FIFO_MAIN : S3FIFO_SMALL;
}

enum s3fifo_queue s3fifo_choose(const struct s3fifo_load *load) {
    bool over_share = load->bytes[S3FIFO_SMALL] > s3fifo_bytes(load) / SMALL_SHARE;
    return over_share || !load->objects[S3FIFO_MAIN] ? S3FIFO_SMALL : S3FIFO_MAIN;
}

enum s3fifo_verdict s3fifo_judge(struct s3fifo *policy, const struct s3fifo_load *load,
                                 enum s3fifo_queue queue, uint64_t hash, unsigned *hits) {
    if (*hits && policy->reprieves++ < REPRIEVE_LIMIT) {
        *hits = queue == S3FIFO_SMALL ? 0 : *hits - 1;
        return S3FIFO_KEEP;
    }
    policy->reprieves = 0;
    if (queue == S3FIFO_SMALL) {
        fit_ghosts(policy, ghost_count(load));
        policy->departures++;
        if (policy->ghosts)
            place_ghost(policy, (struct ghost){mark_of(hash), policy->departures});
    }
    return S3FIFO_EVICT;
}
