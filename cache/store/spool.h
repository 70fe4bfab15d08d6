/* A body file while it is written. One thread at a time writes it; any may hold it. */
#ifndef CACHE_STORE_SPOOL_H
#define CACHE_STORE_SPOOL_H

#include <sys/uio.h>

#include "cache/store/body_file.h"
#include "cache/store/folder.h"
#include "cache/store/quota.h"
#include "core/workers.h"

struct spool;

/* What these point to must outlast the spool. */
struct spool_options {
    const struct folder *folder;
    struct quota *quota;
    struct workers *pool; /* closes and removes the file */
};

/* Touches no disk. The caller holds the one reference. NULL if memory ran out. */
struct spool *spool_new(const struct spool_options *options, uint64_t body_serial);
struct spool *spool_hold(struct spool *spool);
/* With the last reference the file is closed, and unless an entry names it, removed. It does not
 * block. Accepts NULL. */
void spool_release(struct spool *spool);

/* Asks for room for a body of this length. It does not block. */
bool spool_promise(struct spool *spool, uint64_t length);

/* These two block, so they are for jobs. After a failure the spool can never be stored, but what
 * was appended before stays readable. Appending asks for any room that was not promised, and may
 * wait for eviction. */
bool spool_append(struct spool *spool, const struct iovec *parts, int count);
/* Adds the checksums and syncs the file and its name. */
bool spool_finish(struct spool *spool);

/* For readers, on any thread, also while it grows. */

uint64_t spool_length(const struct spool *spool);
/* Valid once the length is above zero. It stays the spool's. */
int spool_fd(const struct spool *spool);
/* Reads and checks a complete block. It blocks. */
enum block_verdict spool_check(struct spool *spool, uint64_t block);

/* For the store's writer. */

/* Whether it is finished, not yet committed, and has this entry's body. */
bool spool_is_body_of(const struct spool *spool, const struct entry *entry);

uint64_t spool_body_seed(const struct spool *spool);
/* An entry that names the file is committed, so releasing the spool leaves the file in place. */
void spool_note_commit(struct spool *spool);

#endif
