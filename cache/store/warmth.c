#include "cache/store/warmth.h"

#include <sys/resource.h>

#define WARM_TIME MINUTE
/* So a reactor waits for the disk at most once for so many lookups that it sends to workers. */
#define TRUST_AFTER 256
/* No disk answers sooner, so a quicker lookup needs no system call to clear it. */
#define SUSPECT_MICROSECONDS 20

long warmth_disk_reads(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_majflt + usage.ru_inblock : 0;
}

enum temperature warmth_judge(const struct warmth *warmth, struct index_sighting sighting,
                              int64_t now) {
    if (sighting.present && sighting.hit && sighting.idle <= SECOND)
        return TEMPERATURE_HOT;
    int64_t window = warmth->chilled_at ? now - warmth->chilled_at - SECOND : WARM_TIME;
    bool recent = sighting.present && sighting.idle < MIN(window, WARM_TIME);
    return recent || warmth->needless_warmings >= TRUST_AFTER ? TEMPERATURE_WARM : TEMPERATURE_COLD;
}

void warmth_note_lookup(struct warmth *warmth, int64_t microseconds, int64_t now) {
    if (microseconds < SUSPECT_MICROSECONDS)
        return;
    long reads = warmth_disk_reads();
    if (reads != warmth->disk_reads)
        *warmth = (struct warmth){.chilled_at = now, .disk_reads = reads};
}

void warmth_note_warming(struct warmth *warmth, bool read_the_disk) {
    warmth->needless_warmings = read_the_disk ? 0 : MIN(warmth->needless_warmings + 1, TRUST_AFTER);
}
