/* A cache of numbers, all of one size, that is evicted by the store's own S3-FIFO. */
#ifndef TESTS_UNIT_CACHE_STORE_SIMULATION_H
#define TESTS_UNIT_CACHE_STORE_SIMULATION_H

#include <stdlib.h>
#include <xxhash.h>

#include "cache/store/s3fifo.h"
#include "core/list.h"

struct simulated_object {
    struct link link;
    unsigned hits;
};

struct simulation {
    struct s3fifo policy;
    struct s3fifo_load load;
    struct list queues[S3FIFO_QUEUES];
    size_t capacity;
    struct simulated_object *objects;
};

/* The numbers that are asked for must be below `range`. False if memory ran out. */
static inline bool simulation_init(struct simulation *cache, size_t capacity, size_t range) {
    cache->policy = (struct s3fifo){0};
    cache->load = (struct s3fifo_load){0};
    for (size_t queue = 0; queue < S3FIFO_QUEUES; queue++)
        list_init(&cache->queues[queue]);
    cache->capacity = capacity;
    cache->objects = calloc(range, sizeof *cache->objects);
    return cache->objects != NULL;
}

static inline void simulation_free(struct simulation *cache) {
    s3fifo_free(&cache->policy);
    free(cache->objects);
}

static inline uint64_t simulation_hash(size_t number) {
    return XXH3_64bits(&number, sizeof number);
}

static inline void simulation_enqueue(struct simulation *cache, struct simulated_object *object,
                                      enum s3fifo_queue queue) {
    list_append(&cache->queues[queue], &object->link);
    cache->load.bytes[queue] = ++cache->load.objects[queue];
}

static inline void simulation_judge_oldest(struct simulation *cache) {
    enum s3fifo_queue queue = s3fifo_choose(&cache->load);
    struct simulated_object *object =
        OWNER_OF(list_shift(&cache->queues[queue]), struct simulated_object, link);
    enum s3fifo_verdict verdict =
        s3fifo_judge(&cache->policy, &cache->load, queue,
                     simulation_hash((size_t)(object - cache->objects)), &object->hits);
    cache->load.bytes[queue] = --cache->load.objects[queue];
    if (verdict == S3FIFO_KEEP)
        simulation_enqueue(cache, object, S3FIFO_MAIN);
}

/* True for a hit. */
static inline bool simulation_ask(struct simulation *cache, size_t number) {
    struct simulated_object *object = &cache->objects[number];
    if (link_is_listed(&object->link)) {
        object->hits = MIN(object->hits + 1, S3FIFO_HIT_LIMIT);
        return true;
    }
    while (s3fifo_objects(&cache->load) >= cache->capacity)
        simulation_judge_oldest(cache);
    object->hits = 0;
    simulation_enqueue(
        cache, object,
        s3fifo_admit(&cache->policy, &cache->load, cache->capacity, simulation_hash(number), 1));
    return false;
}

#endif
