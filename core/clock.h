/* The system's clocks. Any thread. */
#ifndef CORE_CLOCK_H
#define CORE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t clock_microseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* For timeouts and durations: never jumps. */
static inline int64_t clock_steady(void) {
    return clock_microseconds(CLOCK_MONOTONIC) / 1000;
}

/* For ages: never jumps, and goes on while the machine is suspended. */
static inline int64_t clock_since_boot(void) {
    return clock_microseconds(CLOCK_BOOTTIME) / 1000;
}

/* For dates: milliseconds since 1970, as the operator has set them. */
static inline int64_t clock_wall(void) {
    return clock_microseconds(CLOCK_REALTIME) / 1000;
}

#endif
