/* How cache-size is shared out, and whether the disk takes writes. Any thread. */
#ifndef CACHE_STORE_SPACE_H
#define CACHE_STORE_SPACE_H

#include <pthread.h>
#include <stdatomic.h>

#include "cache/store/record.h"

/* Files are charged in whole blocks of the file system, taken to be this large. */
#define SPACE_BLOCK (4 * KIB)

struct space {
    uint64_t size;    /* cache-size */
    uint64_t fixed;   /* the folders, and a database that was set aside */
    uint64_t ceiling; /* for the database's file */
    bool compacting;
    /* Asks for eviction. `urgent` means that a spool is waiting for it. Called without the lock. */
    void (*call_writer)(struct space *space, bool urgent);

    pthread_mutex_t lock; /* guards the rest; only the log is locked under it */
    pthread_cond_t freed;
    uint64_t map, files, spooled; /* the database's file, the files it names, and the others */
    bool refused[TIERS];          /* the disk was full, and the writer has yet to hear of it */
    int64_t last_failure;
    bool warned;

    _Atomic int64_t paused_until; /* on the steady clock; 0 once a write has succeeded again */
    _Atomic uint64_t failures;
};

void space_init(struct space *space, void (*call_writer)(struct space *space, bool urgent));
/* Before any other thread uses it. */
void space_set_size(struct space *space, uint64_t size, uint64_t fixed);
/* Until the next space_set_size, the allowances are for a database's file of the right size. */
void space_expect_compaction(struct space *space);
void space_free(struct space *space);

/* For a spool. It may wait a few seconds for eviction. False if there is no room to be had. */
bool space_reserve(struct space *space, uint64_t bytes);
void space_release(struct space *space, uint64_t bytes);

/* What the writer has committed. `adopted` bytes of spools have become named files. */
void space_publish(struct space *space, uint64_t map, uint64_t files, uint64_t adopted);
uint64_t space_used(struct space *space);
/* What each tier may hold now: live pages in the map, and named files. */
void space_allowances(struct space *space, uint64_t allowances[TIERS]);

/* Counts a failed write. If the disk is to blame, storing pauses, with one warning. */
void space_note_failure(struct space *space, enum tier tier, int error);
void space_note_success(struct space *space);
bool space_is_accepting(const struct space *space);
/* Whether a write to this tier has found the disk full since the last call. */
bool space_take_refusal(struct space *space, enum tier tier);

#endif
