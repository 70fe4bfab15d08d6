/* Removing what a reader has found to be damaged. Any thread. */
#ifndef CACHE_STORE_DROP_H
#define CACHE_STORE_DROP_H

#include "cache/store/parts.h"

/* Has the URL's unreadable records removed, and also this variant, if it is given and its serial is
 * no higher. It may do nothing, and then the next reader asks again. */
void drop_damaged(struct store *store, struct span url, const struct variant *variant,
                  uint64_t serial);

/* A client whose transfer broke off tries again sooner than a drop is committed. These keep it from
 * the same body file meanwhile. */
static inline void drop_note_lost_body(struct store *store, uint64_t body_serial) {
    store->lost_bodies[body_serial % COUNT_OF(store->lost_bodies)] = body_serial;
}

static inline bool drop_knows_lost_body(const struct store *store, uint64_t body_serial) {
    return store->lost_bodies[body_serial % COUNT_OF(store->lost_bodies)] == body_serial;
}

#endif
