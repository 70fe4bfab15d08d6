/* One reactor's hold on something shared, such as a configuration. The reactor counts its own users
 * here, without atomics, and `end` runs when the last has gone. */
#ifndef CORE_LEASE_H
#define CORE_LEASE_H

#include <stddef.h>

struct lease {
    size_t users;
    void (*end)(struct lease *lease);
};

static inline struct lease *lease_hold(struct lease *lease) {
    lease->users++;
    return lease;
}

static inline void lease_release(struct lease *lease) {
    if (lease && --lease->users == 0)
        lease->end(lease);
}

#endif
