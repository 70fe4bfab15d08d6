#include "cache/store/quota.h"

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

static uint64_t used(const struct quota *quota) {
    return quota->fixed + quota->map + quota->files + quota->spooled;
}

void quota_init(struct quota *quota, void (*call_writer)(struct quota *quota, bool urgent)) {
    *quota = (struct quota){.call_writer = call_writer};
    pthread_mutex_init(&quota->lock, NULL);
    pthread_cond_init(&quota->freed, NULL);
}

void quota_set_size(struct quota *quota, uint64_t size, uint64_t fixed) {
    quota->size = size;
    quota->fixed = fixed;
    quota->ceiling = MIN(less(size, fixed) / 2, DATABASE_SIZE_LIMIT);
    quota->compacting = false;
}

void quota_expect_compaction(struct quota *quota) {
    quota->compacting = true;
}

void quota_free(struct quota *quota) {
    pthread_cond_destroy(&quota->freed);
    pthread_mutex_destroy(&quota->lock);
}

/* Spools may run this far ahead of eviction, so that they seldom wait for it. */
static uint64_t hard_limit(const struct quota *quota) {
    return quota->size + quota->size / 32;
}

static bool await_eviction(struct quota *quota) {
    int64_t deadline = clock_steady() + EVICTION_WAIT;
    pthread_mutex_lock(&quota->lock);
    bool in_time = true;
    while (in_time && used(quota) > hard_limit(quota) && quota->files)
        in_time = thread_wait_until(&quota->freed, &quota->lock, deadline);
    bool fits = used(quota) <= hard_limit(quota);
    pthread_mutex_unlock(&quota->lock);
    return fits;
}

bool quota_reserve(struct quota *quota, uint64_t bytes) {
    pthread_mutex_lock(&quota->lock);
    bool possible = used(quota) - quota->files + bytes <= hard_limit(quota);
    if (possible)
        quota->spooled += bytes;
    uint64_t total = used(quota);
    pthread_mutex_unlock(&quota->lock);
    if (!possible || total <= quota->size)
        return possible;
    bool must_wait = total > hard_limit(quota);
    quota->call_writer(quota, must_wait);
    if (!must_wait || await_eviction(quota))
        return true;
    quota_release(quota, bytes);
    return false;
}

void quota_release(struct quota *quota, uint64_t bytes) {
    pthread_mutex_lock(&quota->lock);
    quota->spooled -= bytes;
    pthread_cond_broadcast(&quota->freed);
    pthread_mutex_unlock(&quota->lock);
}

void quota_publish(struct quota *quota, uint64_t map, uint64_t files, uint64_t adopted) {
    pthread_mutex_lock(&quota->lock);
    quota->map = map;
    quota->files = files;
    quota->spooled -= adopted;
    pthread_cond_broadcast(&quota->freed);
    pthread_mutex_unlock(&quota->lock);
}

uint64_t quota_used(struct quota *quota) {
    pthread_mutex_lock(&quota->lock);
    uint64_t total = used(quota);
    pthread_mutex_unlock(&quota->lock);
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

void quota_allowances(struct quota *quota, uint64_t allowances[TIERS]) {
    pthread_mutex_lock(&quota->lock);
    uint64_t shared = less(quota->size, quota->fixed + quota->spooled);
    uint64_t map = quota->compacting ? quota->ceiling / 8 * 7 : quota->map;
    allowances[TIER_MAP] = MIN(map_allowance(quota->ceiling, map), shared);
    allowances[TIER_FILES] = less(shared, map);
    pthread_mutex_unlock(&quota->lock);
}

void quota_note_failure(struct quota *quota, enum tier tier, int error) {
    quota->failures++;
    if (error == ENOMEM || error == EMFILE || error == ENFILE || error == EEXIST)
        return;
    int64_t now = clock_steady();
    pthread_mutex_lock(&quota->lock);
    if (!quota->last_failure || now - quota->last_failure > QUIET_SPELL) {
        log_warning("cannot write to the cache: %s; responses pass through unstored until the disk "
                    "takes them again",
                    mdb_strerror(error));
        quota->warned = true;
    }
    bool is_news = quota_is_accepting(quota);
    quota->last_failure = now;
    quota->paused_until = now + PAUSE;
    /* LMDB reports a short write as EIO. */
    quota->refused[tier] |=
        error == ENOSPC || error == EDQUOT || (tier == TIER_MAP && error == EIO);
    pthread_mutex_unlock(&quota->lock);
    if (is_news)
        quota->call_writer(quota, false);
}

void quota_note_success(struct quota *quota) {
    if (!quota->paused_until)
        return;
    pthread_mutex_lock(&quota->lock);
    if (quota_is_accepting(quota)) {
        if (quota->warned)
            log_info("the cache is storing again");
        quota->warned = false;
        quota->paused_until = 0;
    }
    pthread_mutex_unlock(&quota->lock);
}

bool quota_is_accepting(const struct quota *quota) {
    int64_t until = quota->paused_until;
    return !until || clock_steady() >= until;
}

bool quota_take_refusal(struct quota *quota, enum tier tier) {
    pthread_mutex_lock(&quota->lock);
    bool refused = quota->refused[tier];
    quota->refused[tier] = false;
    pthread_mutex_unlock(&quota->lock);
    return refused;
}
