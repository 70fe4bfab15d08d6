/* The time that a request has spent in each stage. */
#ifndef PROXY_ACCOUNTING_STOPWATCH_H
#define PROXY_ACCOUNTING_STOPWATCH_H

#include <stdbool.h>
#include <string.h>

#include "core/clock.h"

#define STOPWATCH_LAP_LIMIT 12 /* more than there are names of stages */

/* Times are steady microseconds. */
struct stopwatch {
    int64_t started, lapped;
    bool takes_laps; /* each costs a look at the clock, so only if somebody will read them */
    unsigned lap_count;
    struct lap {
        const char *stage; /* a string constant */
        int64_t time;
    } laps[STOPWATCH_LAP_LIMIT];
};

static inline void stopwatch_start(struct stopwatch *watch, int64_t now, bool takes_laps) {
    watch->started = watch->lapped = now;
    watch->takes_laps = takes_laps;
    watch->lap_count = 0;
}

/* Puts the time since the last lap down to `stage`. */
static inline void stopwatch_lap(struct stopwatch *watch, const char *stage) {
    if (!watch->takes_laps)
        return;
    unsigned i = 0;
    while (i < watch->lap_count && strcmp(watch->laps[i].stage, stage) != 0)
        i++;
    if (i == STOPWATCH_LAP_LIMIT)
        return;
    if (i == watch->lap_count)
        watch->laps[watch->lap_count++] = (struct lap){stage, 0};
    int64_t now = clock_microseconds(CLOCK_MONOTONIC);
    watch->laps[i].time += now - watch->lapped;
    watch->lapped = now;
}

/* Once the last lap is taken. */
static inline int64_t stopwatch_total(const struct stopwatch *watch) {
    return (watch->takes_laps ? watch->lapped : clock_microseconds(CLOCK_MONOTONIC)) -
           watch->started;
}

#endif
