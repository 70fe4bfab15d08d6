/* Hashes for tables in memory. Any thread. */
#ifndef CORE_HASH_H
#define CORE_HASH_H

#include "core/span.h"

/* Keyed afresh in each process, so that strangers cannot choose keys that collide. */
uint64_t hash_bytes(struct span bytes);

#endif
