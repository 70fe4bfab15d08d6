/* Replays a trace of 32-bit big-endian keys, from standard input, through a real store in memory
 * and through LRU. Objects are of 16 KiB. For each cache-size among the arguments, in MiB, it
 * prints that, how many objects the full store held on average, and the hit ratios of both with so
 * many. */
#include "tests/unit/cache/store/rig.h"

#define REQUEST_LIMIT ((size_t)1 << 24)
#define OBJECT_SIZE (16 * KIB)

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

static size_t hits_of_store(const struct trace *trace, size_t *capacity) {
    size_t hits = 0;
    uint64_t held = 0, samples = 0;
    for (size_t i = 0; i < trace->length; i++) {
        struct entry_copy *found;
        if (find(&main_seat, url_of(trace->keys[i]), (struct variant){0}, &found) == STORE_FOUND)
            hits++;
        else
            put(url_of(trace->keys[i]), OBJECT_SIZE);
        free(found);
        if (figures().evicted) {
            held += figures().objects;
            samples++;
        }
    }
    *capacity = samples ? howmany(held, samples) : figures().objects;
    return hits;
}

static size_t hits_of_lru(const struct trace *trace, size_t capacity) {
    struct link *objects = calloc(trace->length, sizeof *objects);
    struct list queue;
    size_t hits = 0, held = 0;
    list_init(&queue);
    for (size_t i = 0; objects && i < trace->length; i++) {
        struct link *link = &objects[trace->keys[i]];
        if (link_is_listed(link))
            hits++;
        else if (held++ >= capacity)
            list_shift(&queue);
        link_remove(link);
        list_append(&queue, link);
    }
    free(objects);
    return hits;
}

static bool compare(const struct trace *trace, uint64_t mebibytes) {
    if (rig_set_up(NULL))
        return false;
    rig_reopen(mebibytes * MIB);
    size_t capacity, hits = hits_of_store(trace, &capacity);
    double percent = 100.0 / (double)trace->length;
    printf("%zu %zu %.2f %.2f\n", (size_t)mebibytes, capacity, percent * (double)hits,
           percent * (double)hits_of_lru(trace, capacity));
    return rig_tear_down(NULL) == 0;
}

int main(int count, char **arguments) {
    struct trace trace = {0};
    bool good = count > 1 && read_trace(&trace);
    for (int i = 1; good && i < count; i++) {
        uint64_t mebibytes;
        good = span_to_number(span_of(arguments[i]), &mebibytes) && mebibytes > 0 &&
               compare(&trace, mebibytes);
    }
    free(trace.keys);
    if (!good)
        fputs("usage: replay MEBIBYTES... <TRACE (of 1 to 16 million requests)\n", stderr);
    return !good;
}
