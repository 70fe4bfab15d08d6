#include "cache/store/reader.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "cache/store/corruption_guard.h"
#include "cache/store/residency.h"
#include "core/clock.h"

struct store_reader {
    struct database *database;
    struct index *index;
    struct repair *repair;
    struct workers *pool;
    _Atomic uint64_t *cold_reads;
    struct reactor *reactor;
    struct index_hazard *hazard;
    struct residency residency;

    MDB_txn *txn; /* lookups share it until the next commit, or the end of the reactor's pass */
    MDB_cursor *entries;
    bool has_snapshot;
    uint64_t commits_seen;
    struct task after_pass;
    struct store_borrower *borrower; /* of what the last lookup found, or NULL */

    struct body_reader *bodies;
};

static bool open_cursor(struct store_reader *reader) {
    const struct database *database = reader->database;
    corruption_guard_enter();
    int error = mdb_txn_begin(database->env, NULL, MDB_RDONLY, &reader->txn);
    if (!error) {
        error = mdb_cursor_open(reader->txn, database->entries, &reader->entries);
        mdb_txn_reset(reader->txn);
    }
    corruption_guard_leave();
    return !error;
}

static void recall_loan(struct store_reader *reader) {
    struct store_borrower *borrower = reader->borrower;
    if (!borrower)
        return;
    reader->borrower = NULL;
    borrower->copy_out(borrower);
}

/* Nothing may be on loan. */
static void end_snapshot(struct store_reader *reader) {
    if (!reader->has_snapshot)
        return;
    reader->has_snapshot = false;
    mdb_txn_reset(reader->txn);
}

/* An open transaction keeps the writer from using freed pages again. */
static void after_pass(struct task *task) {
    struct store_reader *reader = OWNER_OF(task, struct store_reader, after_pass);
    recall_loan(reader);
    end_snapshot(reader);
}

static bool take_snapshot(struct store_reader *reader) {
    uint64_t commits = reader->database->commits;
    if (reader->has_snapshot && reader->commits_seen == commits)
        return true;
    end_snapshot(reader);
    reactor_defer(reader->reactor, &reader->after_pass);
    reader->commits_seen = commits;
    reader->has_snapshot = mdb_txn_renew(reader->txn) == 0;
    if (reader->has_snapshot && mdb_cursor_renew(reader->txn, reader->entries) != 0)
        end_snapshot(reader);
    return reader->has_snapshot;
}

struct store_reader *reader_new(const struct reader_options *options, struct reactor *reactor) {
    struct store_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->database = options->database;
    reader->index = options->index;
    reader->repair = options->repair;
    reader->pool = options->pool;
    reader->cold_reads = options->cold_reads;
    reader->reactor = reactor;
    reader->after_pass.run = after_pass;
    reader->hazard = index_hazard_acquire(reader->index);
    struct body_reader_options bodies = {.folder = options->database->folder,
                                         .pool = options->pool,
                                         .repair = options->repair,
                                         .cold_reads = options->cold_reads,
                                         .reactors = options->reactors};
    reader->bodies = body_reader_new(&bodies, reactor);
    if (reader->bodies && reader->hazard && open_cursor(reader))
        return reader;
    store_reader_free(reader);
    return NULL;
}

void store_reader_free(struct store_reader *reader) {
    if (!reader)
        return;
    recall_loan(reader);
    task_cancel(&reader->after_pass);
    body_reader_free(reader->bodies);
    if (reader->entries)
        mdb_cursor_close(reader->entries);
    if (reader->txn)
        mdb_txn_abort(reader->txn);
    if (reader->hazard)
        index_hazard_release(reader->hazard);
    free(reader);
}

struct body_reader *store_body_reader(struct store_reader *reader) {
    return reader->bodies;
}

/* A lookup in the map. The key and the record are those under the cursor. */
struct search {
    struct store_reader *reader;
    const struct store_query *query;
    struct span key, record;
    struct head_record head;
};

/* Checking a record would otherwise wait for its lines one after another. */
static void prefetch_lines(struct span record) {
    for (size_t at = 0; at < MIN(record.length, 2 * KIB); at += 64)
        __builtin_prefetch(record.data + at);
}

static bool move(struct search *search, MDB_cursor_op how) {
    int error = database_move(search->reader->entries, how, &search->key, &search->record);
    if (error)
        database_note_error(search->reader->database, error);
    else
        prefetch_lines(search->record);
    return !error;
}

static bool read_head(struct search *search) {
    struct span url = search->query->key->url;
    if (head_record_decode(search->key, search->record, &search->head))
        return span_equal(search->head.entry.url, url);
    repair_remove_entry(search->reader->repair, url, NULL, 0);
    return false;
}

/* The URL's first variant has the Vary list, which tells which one the request wants. */
static enum store_answer find_head(struct search *search) {
    const struct store_query *query = search->query;
    const struct entry *entry = &search->head.entry;
    struct variant variant = {0};
    struct record_key key;
    search->key = record_key_make(&key, query->key->text, &variant);
    if (!move(search, MDB_SET_RANGE) || !record_key_belongs(search->key, query->key->text) ||
        !read_head(search))
        return STORE_ABSENT;
    if (!entry->vary.length)
        return STORE_FOUND;
    corruption_guard_leave();
    bool selected = query->select(query->context, entry->vary, &variant);
    corruption_guard_enter();
    if (!selected)
        return STORE_OTHER_VARIANT;
    if (variant_equal(&variant, &entry->variant))
        return STORE_FOUND;
    search->key = record_key_make(&key, query->key->text, &variant);
    if (!move(search, MDB_SET_KEY))
        return STORE_OTHER_VARIANT;
    return read_head(search) ? STORE_FOUND : STORE_ABSENT;
}

static bool find_body(struct search *search, struct span *body) {
    const struct entry *entry = &search->head.entry;
    *body = SPAN("");
    if (!entry->length)
        return true;
    if (entry_body_is_file(entry)) {
        if (!repair_is_bad_file(search->reader->repair, entry->body_serial))
            return true;
    } else if (move(search, MDB_NEXT) && body_record_is_sound(entry, search->record)) {
        *body = search->record;
        return true;
    }
    repair_remove_entry(search->reader->repair, entry->url, &entry->variant, entry->serial);
    return false;
}

static inline enum store_answer read_map(struct store_reader *reader,
                                         const struct store_query *query, struct entry *entry,
                                         struct span *small_body) {
    struct search search = {.reader = reader, .query = query};
    enum store_answer answer = STORE_ABSENT;
    corruption_guard_enter();
    if (take_snapshot(reader))
        answer = find_head(&search);
    if (answer == STORE_FOUND && !find_body(&search, small_body))
        answer = STORE_ABSENT;
    corruption_guard_leave();
    if (answer == STORE_FOUND)
        *entry = search.head.entry;
    return answer;
}

enum store_answer store_find(struct store_reader *reader, const struct store_query *query,
                             struct entry *entry, struct span *small_body) {
    recall_loan(reader);
    struct index *index = reader->index;
    uint64_t hash = query->key->hash;
    int64_t now = reactor_now(reader->reactor);
    bool complete = index->complete;
    struct index_match match = index_probe(index, reader->hazard, hash, now);
    if ((complete && !match.present) || reader->database->broken)
        return STORE_ABSENT;
    enum residency_guess guess =
        query->prefetched ? RESIDENCY_CERTAIN : residency_estimate(&reader->residency, match, now);
    if (guess == RESIDENCY_UNLIKELY)
        return STORE_COLD;
    int64_t began = guess == RESIDENCY_LIKELY ? clock_microseconds(CLOCK_MONOTONIC) : 0;
    enum store_answer answer = read_map(reader, query, entry, small_body);
    if (began)
        residency_note_lookup(&reader->residency, clock_microseconds(CLOCK_MONOTONIC) - began, now);
    if (answer == STORE_FOUND)
        index_count_hit(index, reader->hazard, index_name(hash, &entry->variant), now);
    return answer;
}

void store_borrow(struct store_reader *reader, struct store_borrower *borrower) {
    reader->borrower = borrower;
}

void store_cancel_borrow(struct store_reader *reader) {
    reader->borrower = NULL;
}

struct store_prefetch_job {
    struct job job;
    struct store_reader *reader;
    struct store_prefetch *prefetch; /* NULL once it is cancelled */
    struct task *wake;
    uint64_t hash;
    struct record_key first_key;
    bool read_the_disk;
};

static void touch(struct span record, size_t page_size) {
    record = span_first(record, RECORD_LIMIT);
    /* Without this, each page would be a read of its own. */
    size_t lead = (uintptr_t)record.data % page_size;
    if (record.length > page_size)
        madvise((void *)(record.data - lead), lead + record.length, MADV_WILLNEED);
    const volatile char *bytes = record.data;
    for (size_t at = 0; at < record.length; at += page_size - (lead + at) % page_size)
        (void)bytes[at];
}

static int touch_records(void *context, MDB_cursor *entries) {
    struct store_prefetch_job *job = context;
    struct span key = record_key_as(&job->first_key, RECORD_HEAD), record;
    struct span text = record_key_text(key);
    int error = database_move(entries, MDB_SET_RANGE, &key, &record);
    for (int left = 2 * STORE_VARIANT_LIMIT; left && !error && record_key_belongs(key, text);
         left--) {
        touch(record, job->reader->database->page_size);
        error = database_move(entries, MDB_NEXT, &key, &record);
    }
    return error;
}

static void run_prefetch(struct job *generic) {
    struct store_prefetch_job *job = OWNER_OF(generic, struct store_prefetch_job, job);
    struct database *database = job->reader->database;
    long before = residency_disk_reads();
    database_read(database, database->entries, touch_records, job);
    job->read_the_disk = residency_disk_reads() != before;
    ++*job->reader->cold_reads;
}

static void end_prefetch(struct job *generic) {
    struct store_prefetch_job *job = OWNER_OF(generic, struct store_prefetch_job, job);
    struct store_reader *reader = job->reader;
    residency_note_prefetch(&reader->residency, job->read_the_disk);
    index_touch(reader->index, reader->hazard, job->hash, reactor_now(reader->reactor));
    if (job->prefetch) {
        job->prefetch->job = NULL;
        reactor_schedule(reader->reactor, job->wake);
    }
    free(job);
}

bool store_prefetch(struct store_reader *reader, const struct store_key *key,
                    struct store_prefetch *prefetch, struct task *wake) {
    struct store_prefetch_job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct store_prefetch_job){
        .job = {.work = run_prefetch, .done = end_prefetch, .reactor = reader->reactor},
        .reader = reader,
        .prefetch = prefetch,
        .wake = wake,
        .hash = key->hash};
    record_key_make(&job->first_key, key->text, &(struct variant){0});
    if (!workers_submit(reader->pool, &job->job)) {
        free(job);
        return false;
    }
    prefetch->job = job;
    return true;
}

void store_prefetch_cancel(struct store_prefetch *prefetch) {
    if (prefetch->job)
        prefetch->job->prefetch = NULL;
    prefetch->job = NULL;
}
