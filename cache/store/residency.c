#include "cache/store/residency.h"

#include <sys/resource.h>

#define WARM_TIME MINUTE
/* So a reactor waits for the disk at most once for so many lookups that it sends to workers. */
#define TRUST_AFTER 256
/* No disk answers sooner, so a quicker lookup needs no system call to clear it. */
#define SUSPECT_MICROSECONDS 20

long residency_disk_reads(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_majflt + usage.ru_inblock : 0;
}

enum residency_guess residency_estimate(const struct residency *residency, struct index_match match,
                                        int64_t now) {
    if (match.present && match.hit && match.idle <= SECOND)
        return RESIDENCY_CERTAIN;
    int64_t window = residency->last_stall ? now - residency->last_stall - SECOND : WARM_TIME;
    bool recent = match.present && match.idle < MIN(window, WARM_TIME);
    return recent || residency->needless_prefetches >= TRUST_AFTER ? RESIDENCY_LIKELY
                                                                   : RESIDENCY_UNLIKELY;
}

void residency_note_lookup(struct residency *residency, int64_t microseconds, int64_t now) {
    if (microseconds < SUSPECT_MICROSECONDS)
        return;
    long reads = residency_disk_reads();
    if (reads != residency->disk_reads)
        *residency = (struct residency){.last_stall = now, .disk_reads = reads};
}

void residency_note_prefetch(struct residency *residency, bool read_the_disk) {
    residency->needless_prefetches =
        read_the_disk ? 0 : MIN(residency->needless_prefetches + 1, TRUST_AFTER);
}
