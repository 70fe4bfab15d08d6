/* Removes the body files that earlier runs began and no entry names. */
#ifndef CACHE_STORE_SWEEP_H
#define CACHE_STORE_SWEEP_H

#include "cache/store/parts.h"

/* It goes on in the background, and gives up when the store stops. */
void sweep_start(struct store *store);

#endif
