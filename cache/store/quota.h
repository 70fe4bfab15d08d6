/* How cache-size is shared out, and whether the disk takes writes. Any thread. */
#ifndef CACHE_STORE_QUOTA_H
#define CACHE_STORE_QUOTA_H

#include <pthread.h>
#include <stdatomic.h>

#include "cache/store/record.h"

/* Files are charged in whole blocks of the file system, taken to be this large. */
#define QUOTA_BLOCK (4 * KIB)

struct quota {
    uint64_t size;    /* cache-size */
    uint64_t fixed;   /* the folders, and a database that was set aside */
    uint64_t ceiling; /* for the database's file */
    bool compacting;
    /* Asks for eviction. `urgent` means that a spool is waiting for it. Called without the lock. */
    void (*call_writer)(struct quota *quota, bool urgent);

    pthread_mutex_t lock; /* guards the rest; only the log is locked under it */
    pthread_cond_t freed;
    uint64_t map, files, spooled; /* the database's file, the files it names, and the others */
    bool refused[TIERS];          /* the disk was full, and the writer has yet to hear of it */
    int64_t last_failure;
    bool warned;

    _Atomic int64_t paused_until; /* on the steady clock; 0 once a write has succeeded again */
    _Atomic uint64_t failures;
};

void quota_init(struct quota *quota, void (*call_writer)(struct quota *quota, bool urgent));
/* Before any other thread uses it. */
void quota_set_size(struct quota *quota, uint64_t size, uint64_t fixed);
/* Until the next quota_set_size, the allowances are for a database's file of the right size. */
void quota_expect_compaction(struct quota *quota);
void quota_free(struct quota *quota);

/* For a spool. It may wait a few seconds for eviction. False if there is no room to be had. */
bool quota_reserve(struct quota *quota, uint64_t bytes);
void quota_release(struct quota *quota, uint64_t bytes);

/* What the writer has committed. `adopted` bytes of spools have become named files. */
void quota_publish(struct quota *quota, uint64_t map, uint64_t files, uint64_t adopted);
uint64_t quota_used(struct quota *quota);
/* What each tier may hold now: live pages in the map, and named files. */
void quota_allowances(struct quota *quota, uint64_t allowances[TIERS]);

/* Counts a failed write. If the disk is to blame, storing pauses, with one warning. */
void quota_note_failure(struct quota *quota, enum tier tier, int error);
void quota_note_success(struct quota *quota);
bool quota_is_accepting(const struct quota *quota);
/* Whether a write to this tier has found the disk full since the last call. */
bool quota_take_refusal(struct quota *quota, enum tier tier);

#endif
