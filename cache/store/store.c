#include "cache/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/store/corruption_guard.h"
#include "cache/store/damaged_entry.h"
#include "cache/store/file_gc.h"
#include "cache/store/reader.h"
#include "cache/store/scan.h"
#include "cache/store/spool.h"
#include "cache/store/writer.h"
#include "core/clock.h"
#include "core/log.h"

/* In the smallest caches, the room for one commit takes the file past its ceiling by itself. */
#define CEILING_SLACK (192 * KIB)
#define READ_THREADS 8
#define WRITE_THREADS 8
#define QUEUE_LIMIT (1 << 20) /* jobs are in their submitters' memory */
#define OTHER_READERS 64      /* workers that may be reading the database at once */

struct store {
    /* Fixed once it is open. */
    struct folder folder;
    struct state_record identity; /* as at the start of this run */
    char suffix[9];
    unsigned reactors;
    struct writer *writer;
    struct workers *read_pool, *write_pool;

    struct database database;
    struct index index;
    struct quota quota;

    struct file_gc file_gc;
    atomic_bool stopping;
    _Atomic uint64_t last_serial;
    struct repair repair;
    _Atomic uint64_t cold_reads;
};

static uint64_t this_boot(void) {
    char id[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, id, sizeof id);
    close(fd);
    return length > 0 ? XXH3_64bits(id, (size_t)length) : 0;
}

/* The cache's clock gains the longest time that any witness says has passed, so whatever was done
 * to the wall clock, nothing becomes younger. */
static struct clock_reading resume_clock(struct clock_reading last) {
    struct clock_reading now = {
        .wall = clock_wall(), .since_boot = clock_since_boot(), .boot = this_boot()};
    int64_t passed = MAX(now.wall - last.wall, 0);
    if (now.boot && now.boot == last.boot)
        passed = MAX(passed, now.since_boot - last.since_boot);
    now.cache = last.cache + passed;
    return now;
}

static bool note_run_of(void *context, uint64_t serial) {
    uint64_t *run = context;
    *run = MAX(*run, serial >> SERIAL_RUN_SHIFT);
    return true;
}

static void begin_run(struct store *store) {
    struct state_record *identity = &store->identity;
    if (identity->run == 0) {
        arc4random_buf(identity->secret, sizeof identity->secret);
        identity->suffix = arc4random();
        /* The files of a database that is gone must not be taken for this run's. */
        folder_each_body(&store->folder, note_run_of, &identity->run);
    }
    identity->run++;
    identity->clock = resume_clock(identity->clock);
    store->last_serial = identity->run << SERIAL_RUN_SHIFT;
    snprintf(store->suffix, sizeof store->suffix, "%08" PRIx32, identity->suffix);
}

/* A database that was set aside counts towards cache-size, and goes if it would take most of it. */
static uint64_t fixed_use(const struct store *store, uint64_t size) {
    uint64_t aside = folder_disk_use(&store->folder, FOLDER_SET_ASIDE);
    if (aside > size / 8 * 5 && unlinkat(store->folder.fd, FOLDER_SET_ASIDE, 0) == 0) {
        log_info("removed %s/" FOLDER_SET_ASIDE ", which is too large for cache-size",
                 store->folder.path);
        aside = 0;
    }
    return FOLDER_OVERHEAD + aside;
}

static void call_writer(struct quota *quota, bool urgent) {
    writer_ask_for_room(OWNER_OF(quota, struct store, quota)->writer, urgent);
}

static bool complain(void) {
    log_error("cannot open the cache: %s", strerror(errno));
    return false;
}

/* Opens the database, and everything that is derived from it. */
static bool open_contents(struct store *store, uint64_t size) {
    struct database_options options = {size, store->reactors + OTHER_READERS};
    if (!database_open(&store->database, &store->folder, &options, &store->identity))
        return false;
    begin_run(store);
    const struct s3fifo_load *tiers = store->identity.totals.tiers;
    quota_set_size(&store->quota, size, fixed_use(store, size));
    quota_publish(&store->quota, store->database.file_size, s3fifo_bytes(&tiers[TIER_FILES]), 0);
    if (!index_init(&store->index, store->reactors,
                    s3fifo_objects(&tiers[TIER_MAP]) + s3fifo_objects(&tiers[TIER_FILES])))
        return complain();
    store->writer = writer_new(
        &(struct writer_options){&store->database, &store->index, &store->quota, &store->identity});
    if (!store->writer)
        return complain();
    writer_save_state(store->writer);
    return true;
}

static void close_contents(struct store *store) {
    writer_free(store->writer);
    store->writer = NULL;
    index_free(&store->index);
    memset(&store->index, 0, sizeof store->index);
    database_close(&store->database);
}

/* LMDB's file never shrinks, so after cache-size was lowered it is replaced by a compact copy. */
static bool shrink(struct store *store, uint64_t size) {
    log_info("shrinking the cache in %s to fit cache-size", store->folder.path);
    quota_expect_compaction(&store->quota);
    writer_evict_now(store->writer);
    int error = store->database.broken ? 0 : database_compact(&store->database);
    database_note_error(&store->database, error);
    if (error)
        log_warning("cannot shrink the cache's database: %s", mdb_strerror(error));
    close_contents(store);
    return open_contents(store, size);
}

static bool start(struct store *store, const struct store_options *options) {
    if (!folder_open(&store->folder, options->folder))
        return false;
    corruption_guard_install(&store->folder);
    if (!open_contents(store, options->size))
        return false;
    uint64_t tolerated = store->quota.ceiling + MAX(store->quota.ceiling / 8, CEILING_SLACK);
    if (store->database.file_size > tolerated && !shrink(store, options->size))
        return false;
    store->read_pool = workers_start("store-read", READ_THREADS, QUEUE_LIMIT);
    store->write_pool = workers_start("store-write", WRITE_THREADS, QUEUE_LIMIT);
    if (!store->read_pool || !store->write_pool || !writer_start(store->writer))
        return complain();
    store->repair.writer = store->writer;
    store->file_gc = (struct file_gc){
        .database = &store->database, .run = store->identity.run, .stopping = &store->stopping};
    file_gc_start(&store->file_gc, store->write_pool);
    return true;
}

struct store *store_open(const struct store_options *options) {
    struct store *store = calloc(1, sizeof *store);
    if (!store) {
        complain();
        return NULL;
    }
    store->reactors = MAX(options->reactors, 1);
    quota_init(&store->quota, call_writer);
    if (start(store, options))
        return store;
    store_stop(store);
    store_close(store);
    return NULL;
}

void store_stop(struct store *store) {
    store->stopping = true;
    workers_stop(store->read_pool);
    workers_stop(store->write_pool);
    writer_stop(store->writer);
}

void store_close(struct store *store) {
    workers_free(store->read_pool);
    workers_free(store->write_pool);
    close_contents(store);
    corruption_guard_uninstall();
    folder_close(&store->folder);
    quota_free(&store->quota);
    free(store);
}

int64_t store_now(const struct store *store) {
    return store->identity.clock.cache + clock_since_boot() - store->identity.clock.since_boot;
}

uint64_t store_next_serial(struct store *store) {
    return ++store->last_serial;
}

const uint8_t *store_secret(const struct store *store) {
    return store->identity.secret;
}

const char *store_suffix(const struct store *store) {
    return store->suffix;
}

bool store_is_accepting(const struct store *store) {
    return !store->database.broken && quota_is_accepting(&store->quota);
}

struct workers *store_read_pool(struct store *store) {
    return store->read_pool;
}

bool store_submit_write(struct store *store, struct job *job) {
    return workers_submit(store->write_pool, job);
}

void store_submit(struct store *store, struct store_change *change) {
    writer_submit(store->writer, change);
}

struct store_reader *store_reader_new(struct store *store, struct reactor *reactor) {
    struct reader_options options = {.database = &store->database,
                                     .index = &store->index,
                                     .repair = &store->repair,
                                     .pool = store->read_pool,
                                     .cold_reads = &store->cold_reads,
                                     .reactors = store->reactors};
    return reader_new(&options, reactor);
}

struct spool *store_spool_new(struct store *store, uint64_t body_serial) {
    struct spool_options options = {&store->folder, &store->quota, store->write_pool};
    return spool_new(&options, body_serial);
}

bool store_walk(struct store *store, const struct selector *selector, struct span after,
                bool (*visit)(void *context, const struct entry *entry, struct span position),
                void *context) {
    return scan_walk(&store->database, &store->stopping, selector, after, visit, context);
}

void store_figures(struct store *store, struct store_figures *figures) {
    struct writer_figures writer = writer_figures(store->writer);
    bool serves = !store->database.broken;
    *figures = (struct store_figures){
        .objects = serves ? writer.objects : 0,
        .bytes = serves ? writer.bytes : 0,
        .disk_bytes = quota_used(&store->quota),
        .capacity = store->quota.size,
        .stored = writer.stored,
        .evicted = writer.evicted,
        .damaged = writer.damaged + store->repair.removed + !serves,
        .write_failures = store->quota.failures,
        .cold_reads = store->cold_reads,
    };
}
