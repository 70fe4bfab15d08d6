#include "cache/store/space.h"

#include <errno.h>

#include "cache/store/database.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/thread.h"

#define EVICTION_WAIT (5 * SECOND)
#define PAUSE SECOND
/* Failures closer together than this are one spell of trouble, and get one warning. */
#define QUIET_SPELL (10 * MINUTE)

static uint64_t less(uint64_t amount, uint64_t part) {
    return amount > part ? amount - part : 0;
}

static uint64_t used(const struct space *space) {
    return space->fixed + space->map + space->files + space->spooled;
}

void space_init(struct space *space, void (*call_writer)(struct space *space, bool urgent)) {
    *space = (struct space){.call_writer = call_writer};
    pthread_mutex_init(&space->lock, NULL);
    pthread_cond_init(&space->freed, NULL);
}

void space_set_size(struct space *space, uint64_t size, uint64_t fixed) {
    space->size = size;
    space->fixed = fixed;
    space->ceiling = MIN(less(size, fixed) / 2, DATABASE_SIZE_LIMIT);
    space->compacting = false;
}

void space_expect_compaction(struct space *space) {
    space->compacting = true;
}

void space_free(struct space *space) {
    pthread_cond_destroy(&space->freed);
    pthread_mutex_destroy(&space->lock);
}

/* Spools may run this far ahead of eviction, so that they seldom wait for it. */
static uint64_t hard_limit(const struct space *space) {
    return space->size + space->size / 32;
}

static bool await_eviction(struct space *space) {
    int64_t deadline = clock_steady() + EVICTION_WAIT;
    pthread_mutex_lock(&space->lock);
    bool in_time = true;
    while (in_time && used(space) > hard_limit(space) && space->files)
        in_time = thread_wait_until(&space->freed, &space->lock, deadline);
    bool fits = used(space) <= hard_limit(space);
    pthread_mutex_unlock(&space->lock);
    return fits;
}

bool space_reserve(struct space *space, uint64_t bytes) {
    pthread_mutex_lock(&space->lock);
    bool possible = used(space) - space->files + bytes <= hard_limit(space);
    if (possible)
        space->spooled += bytes;
    uint64_t total = used(space);
    pthread_mutex_unlock(&space->lock);
    if (!possible || total <= space->size)
        return possible;
    bool must_wait = total > hard_limit(space);
    space->call_writer(space, must_wait);
    if (!must_wait || await_eviction(space))
        return true;
    space_release(space, bytes);
    return false;
}

void space_release(struct space *space, uint64_t bytes) {
    pthread_mutex_lock(&space->lock);
    space->spooled -= bytes;
    pthread_cond_broadcast(&space->freed);
    pthread_mutex_unlock(&space->lock);
}

void space_publish(struct space *space, uint64_t map, uint64_t files, uint64_t adopted) {
    pthread_mutex_lock(&space->lock);
    space->map = map;
    space->files = files;
    space->spooled -= adopted;
    pthread_cond_broadcast(&space->freed);
    pthread_mutex_unlock(&space->lock);
}

uint64_t space_used(struct space *space) {
    pthread_mutex_lock(&space->lock);
    uint64_t total = used(space);
    pthread_mutex_unlock(&space->lock);
    return total;
}

/* The database's file is larger than its live pages by those that commits have just replaced, and
 * by gaps too short for a body. It never shrinks, so the nearer it gets to its ceiling, the more of
 * it is kept free. */
static uint64_t map_allowance(uint64_t ceiling, uint64_t map) {
    uint64_t eighth = ceiling / 8;
    uint64_t allowance = less(6 * eighth, 2 * less(map, 7 * eighth));
    return MAX(allowance, 2 * eighth);
}

void space_allowances(struct space *space, uint64_t allowances[TIERS]) {
    pthread_mutex_lock(&space->lock);
    uint64_t shared = less(space->size, space->fixed + space->spooled);
    uint64_t map = space->compacting ? space->ceiling / 8 * 7 : space->map;
    allowances[TIER_MAP] = MIN(map_allowance(space->ceiling, map), shared);
    allowances[TIER_FILES] = less(shared, map);
    pthread_mutex_unlock(&space->lock);
}

void space_note_failure(struct space *space, enum tier tier, int error) {
    space->failures++;
    if (error == ENOMEM || error == EMFILE || error == ENFILE || error == EEXIST)
        return;
    int64_t now = clock_steady();
    pthread_mutex_lock(&space->lock);
    if (!space->last_failure || now - space->last_failure > QUIET_SPELL) {
        log_warning("cannot write to the cache: %s; responses pass through unstored until the disk "
                    "takes them again",
                    mdb_strerror(error));
        space->warned = true;
    }
    bool is_news = space_is_accepting(space);
    space->last_failure = now;
    space->paused_until = now + PAUSE;
    /* LMDB reports a short write as EIO. */
    space->refused[tier] |=
        error == ENOSPC || error == EDQUOT || (tier == TIER_MAP && error == EIO);
    pthread_mutex_unlock(&space->lock);
    if (is_news)
        space->call_writer(space, false);
}

void space_note_success(struct space *space) {
    if (!space->paused_until)
        return;
    pthread_mutex_lock(&space->lock);
    if (space_is_accepting(space)) {
        if (space->warned)
            log_info("the cache is storing again");
        space->warned = false;
        space->paused_until = 0;
    }
    pthread_mutex_unlock(&space->lock);
}

bool space_is_accepting(const struct space *space) {
    int64_t until = space->paused_until;
    return !until || clock_steady() >= until;
}

bool space_take_refusal(struct space *space, enum tier tier) {
    pthread_mutex_lock(&space->lock);
    bool refused = space->refused[tier];
    space->refused[tier] = false;
    pthread_mutex_unlock(&space->lock);
    return refused;
}
