/* One reactor's guess at whether reading an entry from the map would wait for the disk,
 * because its pages are not resident in the page cache.
 *
 * An entry that was used in the last minute is taken to be in memory. Experience corrects that both
 * ways. When workers have long found every other entry in memory too, the reactor stops
 * prefetching. When it has had to wait itself, it forgets every use before that moment. */
#ifndef CACHE_STORE_RESIDENCY_H
#define CACHE_STORE_RESIDENCY_H

#include "cache/store/index.h"

/* A zeroed one is ready. */
struct residency {
    unsigned needless_prefetches; /* in a row */
    int64_t last_stall;           /* on the steady clock; 0 if never */
    long disk_reads;              /* of the reactor's thread, when it last looked */
};

enum residency_guess {
    RESIDENCY_UNLIKELY,
    RESIDENCY_LIKELY,  /* probably in memory: time the lookup, and tell residency_note_lookup */
    RESIDENCY_CERTAIN, /* read a moment ago */
};

enum residency_guess residency_estimate(const struct residency *residency, struct index_match match,
                                        int64_t now);
void residency_note_lookup(struct residency *residency, int64_t microseconds, int64_t now);
void residency_note_prefetch(struct residency *residency, bool read_the_disk);

/* A number that rises whenever the calling thread reads from a disk. */
long residency_disk_reads(void);

#endif
