/* The layout of a body file: the body, and then a checksum for each block of it. */
#ifndef CACHE_STORE_BODY_FILE_H
#define CACHE_STORE_BODY_FILE_H

#include <stdbool.h>

#include "core/macros.h"

#define BLOCK_SIZE MIB
#define BLOCK_CHECKSUM_SIZE sizeof(uint64_t) /* little-endian */

static inline uint64_t block_count(uint64_t length) {
    return howmany(length, BLOCK_SIZE);
}

/* Binds a checksum to one block of one body, so that neither can stand in for another. The body's
 * seed is random, and its entry keeps it as body_check. */
static inline uint64_t block_seed(uint64_t body_seed, uint64_t block) {
    return body_seed + block;
}

enum block_verdict {
    BLOCK_SOUND,
    BLOCK_DAMAGED, /* or missing or unreadable */
    BLOCK_UNKNOWN, /* for want of memory or descriptors */
};

/* These read a block, which brings it into the page cache, and compare it with a checksum: the one
 * given, or the one in the file. `length` is the body's. */
enum block_verdict block_compare(int fd, uint64_t length, uint64_t body_seed, uint64_t block,
                                 uint64_t checksum);
enum block_verdict block_check(int fd, uint64_t length, uint64_t body_seed, uint64_t block);

#endif
