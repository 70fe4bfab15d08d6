/* When each parent last sent anything, on any reactor. That tells a silent parent from a slow
 * origin behind one. It belongs to no configuration, and a zeroed one has heard nothing. */
#ifndef PROXY_UPSTREAM_PARENT_ACTIVITY_H
#define PROXY_UPSTREAM_PARENT_ACTIVITY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PARENT_ACTIVITY_SLOTS 4096 /* two parents that share one vouch for each other */

struct parent_activity {
    _Atomic int64_t heard_at[PARENT_ACTIVITY_SLOTS]; /* steady time */
};

/* Does nothing for the id 0, which is the direct way. */
static inline void parent_activity_note(struct parent_activity *activity, uint64_t id,
                                        int64_t now) {
    if (id)
        atomic_store_explicit(&activity->heard_at[id % PARENT_ACTIVITY_SLOTS], now,
                              memory_order_relaxed);
}

static inline bool parent_activity_since(const struct parent_activity *activity, uint64_t id,
                                         int64_t time) {
    return activity->heard_at[id % PARENT_ACTIVITY_SLOTS] > time;
}

#endif
