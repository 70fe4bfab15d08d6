/* Replays a trace of 32-bit big-endian keys, from standard input, through the store's S3-FIFO and
 * through LRU. For each capacity among the arguments it prints the capacity and both hit ratios. */
#include <stdio.h>

#include "core/span.h"
#include "tests/unit/cache/store/simulation.h"

#define REQUEST_LIMIT ((size_t)1 << 24)

struct trace {
    uint32_t *keys;
    size_t length;
};

static int compare_keys(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* Equal keys stay equal, and all become less than the trace's length. */
static bool read_trace(struct trace *trace) {
    uint32_t *sorted = malloc(REQUEST_LIMIT * sizeof *sorted);
    trace->keys = malloc(REQUEST_LIMIT * sizeof *trace->keys);
    if (sorted && trace->keys)
        trace->length = fread(trace->keys, sizeof *trace->keys, REQUEST_LIMIT, stdin);
    bool whole = trace->length && feof(stdin);
    if (whole) {
        memcpy(sorted, trace->keys, trace->length * sizeof *sorted);
        qsort(sorted, trace->length, sizeof *sorted, compare_keys);
    }
    for (size_t i = 0; whole && i < trace->length; i++) {
        const uint32_t *found =
            bsearch(&trace->keys[i], sorted, trace->length, sizeof *sorted, compare_keys);
        trace->keys[i] = (uint32_t)(found - sorted);
    }
    free(sorted);
    return whole;
}

static bool lru_ask(struct simulation *cache, size_t number) {
    struct link *link = &cache->objects[number].link;
    struct list *queue = &cache->queues[S3FIFO_MAIN];
    bool hit = link_is_listed(link);
    link_remove(link);
    if (!hit && cache->load.objects[S3FIFO_MAIN]++ >= cache->capacity)
        list_shift(queue);
    list_append(queue, link);
    return hit;
}

static bool print_ratio(const struct trace *trace, size_t capacity,
                        bool (*ask)(struct simulation *cache, size_t number)) {
    struct simulation cache;
    size_t hits = 0;
    if (!simulation_init(&cache, capacity, trace->length))
        return false;
    for (size_t i = 0; i < trace->length; i++)
        hits += ask(&cache, trace->keys[i]);
    simulation_free(&cache);
    return printf(" %.2f", 100.0 * (double)hits / (double)trace->length) > 0;
}

int main(int count, char **arguments) {
    struct trace trace = {0};
    bool good = count > 1 && read_trace(&trace);
    for (int i = 1; good && i < count; i++) {
        uint64_t capacity;
        good = span_to_number(span_of(arguments[i]), &capacity) && capacity > 0 &&
               printf("%s", arguments[i]) > 0 && print_ratio(&trace, capacity, simulation_ask) &&
               print_ratio(&trace, capacity, lru_ask) && puts("") >= 0;
    }
    free(trace.keys);
    if (!good)
        fputs("usage: replay CAPACITY... <TRACE (of 1 to 16 million requests)\n", stderr);
    return !good;
}
