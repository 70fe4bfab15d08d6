/* One reactor's guess at whether reading an entry from the map would wait for the disk.
 *
 * An entry that was used in the last minute is taken to be in memory. Experience corrects that both
 * ways. When workers have long found every other entry in memory too, the reactor stops sending
 * them. When it has had to wait itself, it forgets every use before that moment. */
#ifndef CACHE_STORE_WARMTH_H
#define CACHE_STORE_WARMTH_H

#include "cache/store/index.h"

/* A zeroed one is ready. */
struct warmth {
    unsigned needless_warmings; /* in a row */
    int64_t chilled_at;         /* on the steady clock; 0 if never */
    long disk_reads;            /* of the reactor's thread, when it last looked */
};

enum temperature {
    TEMPERATURE_COLD,
    TEMPERATURE_WARM, /* probably in memory: time the lookup, and tell warmth_note_lookup */
    TEMPERATURE_HOT,  /* read a moment ago */
};

enum temperature warmth_judge(const struct warmth *warmth, struct index_sighting sighting,
                              int64_t now);
void warmth_note_lookup(struct warmth *warmth, int64_t microseconds, int64_t now);
void warmth_note_warming(struct warmth *warmth, bool read_the_disk);

/* A number that rises whenever the calling thread reads from a disk. */
long warmth_disk_reads(void);

#endif
