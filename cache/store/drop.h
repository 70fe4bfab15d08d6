/* Removing what a reader has found to be damaged. Any thread. */
#ifndef CACHE_STORE_DROP_H
#define CACHE_STORE_DROP_H

#include "cache/store/parts.h"

/* Has the URL's unreadable records removed, and also this variant, if it is given and its serial is
 * no higher. It may do nothing, and then the next reader asks again. */
void drop_damaged(struct store *store, struct span url, const struct variant *variant,
                  uint64_t serial);

#endif
