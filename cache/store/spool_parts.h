/* What a spool is made of, for the files of this folder. */
#ifndef CACHE_STORE_SPOOL_PARTS_H
#define CACHE_STORE_SPOOL_PARTS_H

#include "cache/store/block.h"

#include "cache/store/spool.h"
#include "core/buffer.h"
#include <xxhash.h>

enum spool_stage {
    SPOOL_GROWING,
    SPOOL_FAILED,
    SPOOL_FINISHED,
    SPOOL_NAMED, /* by a committed entry; the file and its room are no longer the spool's */
};

struct spool {
    struct store *store;
    uint64_t serial, seal;
    atomic_uint references;
    _Atomic enum spool_stage stage;

    int fd; /* others may use it once `length` is above zero */
    _Atomic uint64_t length;
    uint64_t reserved;
    XXH3_state_t *hash; /* of the last block */

    pthread_mutex_t lock;    /* guards `checksums`; nothing is locked under it */
    struct buffer checksums; /* of the complete blocks, as the file will have them */

    struct job disposal;
};

/* Reads and checks a complete block. It blocks. */
enum block_verdict spool_check(struct spool *spool, uint64_t block);

#endif
