#include "cache/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/store/corruption_guard.h"
#include "core/clock.h"
#include "core/log.h"

/* The map is far larger than the file will be, since a full map refuses even deletions. */
#define MAP_HEADROOM (256 * MIB)
#define READER_PATIENCE SECOND

static bool database_error_is_damage(int error) {
    if (error == MDB_NOTFOUND || error == MDB_PANIC || error == MDB_READERS_FULL)
        return false;
    return error < 0 || error == EINVAL || error == EFAULT;
}

void database_note_error(struct database *database, int error) {
    if (!database_error_is_damage(error))
        return;
    if (!database->has_damage_marker && corruption_guard_write_marker(database->folder->fd))
        database->has_damage_marker = true;
    if (!atomic_exchange(&database->broken, true))
        log_error("the cache's database in %s is damaged (%s); requests go to their origins until "
                  "Larder is restarted, which sets it aside",
                  database->folder->path, mdb_strerror(error));
}

static int file_of(const struct database *database) {
    int fd = -1;
    mdb_env_get_fd(database->env, &fd);
    return fd;
}

uint64_t database_extent(const struct database *database) {
    MDB_envinfo info;
    mdb_env_info(database->env, &info);
    return (info.me_last_pgno + 1) * database->page_size;
}

uint64_t database_live_bytes(const struct database *database, MDB_txn *txn) {
    const MDB_dbi tables[] = {database->entries, database->queue, database->files};
    uint64_t pages = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        MDB_stat table;
        if (mdb_stat(txn, tables[i], &table) == 0)
            pages += table.ms_branch_pages + table.ms_leaf_pages + table.ms_overflow_pages;
    }
    return pages * database->page_size;
}

int database_allocate(struct database *database, uint64_t size) {
    if (size <= database->file_size)
        return 0;
    int error = posix_fallocate(file_of(database), (off_t)database->file_size,
                                (off_t)(size - database->file_size));
    if (!error)
        database->file_size = size;
    return error;
}

static void measure(struct database *database) {
    /* LMDB does not write a last page that it took and freed in one transaction, and the short file
     * would pass for a truncated one. */
    uint64_t extent = database_extent(database);
    if (extent > database->file_size && ftruncate(file_of(database), (off_t)extent) == 0)
        database->file_size = extent;
}

/* Whether the file may grow by far more than one commit needs. */
static bool can_grow(const struct database *database) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY &&
           lseek(file_of(database), (off_t)(database->file_size + GIB), SEEK_SET) >= 0;
}

int database_commit(struct database *database, MDB_txn *txn) {
    int error = mdb_txn_commit(txn);
    database->commits++;
    measure(database);
    /* A damaged page number has sent a write beyond what the file system can hold. */
    return error == EFBIG && can_grow(database) ? MDB_CORRUPTED : error;
}

/* LMDB tells of its readers only in lines of text, each of which ends in a transaction or "-". */
static int note_reader(const char *line, void *oldest) {
    const char *last_word = strrchr(line, ' ');
    struct span rest = span_of(last_word ? last_word + 1 : line);
    uint64_t transaction;
    if (span_to_number(span_cut(&rest, '\n'), &transaction))
        *(uint64_t *)oldest = MIN(*(uint64_t *)oldest, transaction);
    return 0;
}

void database_await_readers(const struct database *database) {
    MDB_envinfo info;
    mdb_env_info(database->env, &info);
    for (int64_t deadline = clock_steady() + READER_PATIENCE; clock_steady() < deadline;) {
        uint64_t oldest = UINT64_MAX;
        mdb_reader_list(database->env, note_reader, &oldest);
        if (oldest >= info.me_last_txnid)
            return;
        usleep(200);
    }
}

static int read_state(struct database *database, MDB_txn *txn, struct state_record *state) {
    MDB_val key = database_value(DATABASE_STATE_KEY), record;
    int error = mdb_get(txn, database->meta, &key, &record);
    if (!error)
        return state_record_decode(database_span(record), state) ? 0 : MDB_CORRUPTED;
    /* The first run may have ended before its first commit. */
    return error == MDB_NOTFOUND && database_live_bytes(database, txn) == 0 ? 0 : error;
}

static int open_tables(struct database *database, struct state_record *state) {
    const char *const names[] = {"meta", "entries", "queue", "files"};
    MDB_dbi *tables[] = {&database->meta, &database->entries, &database->queue, &database->files};
    MDB_envinfo info;
    mdb_env_info(database->env, &info);
    bool is_new = info.me_last_txnid == 0;
    MDB_txn *txn;
    int error = mdb_txn_begin(database->env, NULL, is_new ? 0 : MDB_RDONLY, &txn);
    if (error)
        return error;
    for (size_t i = 0; !error && i < COUNT_OF(tables); i++)
        error = mdb_dbi_open(txn, names[i], is_new ? MDB_CREATE : 0, tables[i]);
    if (!error)
        error = read_state(database, txn, state);
    if (!error)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return error == MDB_NOTFOUND ? MDB_CORRUPTED : error;
}

static bool can_map(size_t size) {
    void *map = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return map != MAP_FAILED && munmap(map, size) == 0;
}

static int open_environment(struct database *database, const struct database_options *options) {
    size_t map_size = roundup(MIN(options->cache_size, 2 * DATABASE_SIZE_LIMIT), MIB) +
                      MAP_HEADROOM +
                      2 * roundup(folder_disk_use(database->folder, FOLDER_DATABASE), MIB);
    int error = mdb_env_create(&database->env);
    if (error)
        return error;
    mdb_env_set_maxdbs(database->env, 4);
    mdb_env_set_maxreaders(database->env, options->readers);
    mdb_env_set_mapsize(database->env, map_size);
    /* Neighbouring pages have nothing to do with each other, so reading ahead wastes memory. */
    error = mdb_env_open(database->env, database->folder->path, MDB_NOTLS | MDB_NORDAHEAD, 0600);
    /* LMDB enlarges the map to what the file claims to hold. */
    return error == ENOMEM && can_map(map_size) ? MDB_INVALID : error;
}

static int check_length(struct database *database) {
    MDB_stat environment;
    struct stat file;
    mdb_env_stat(database->env, &environment);
    if (fstat(file_of(database), &file) < 0)
        return errno;
    database->page_size = environment.ms_psize;
    database->file_size = (uint64_t)file.st_size;
    return database->file_size < database_extent(database) ? MDB_PAGE_NOTFOUND : 0;
}

static int try_open(struct database *database, const struct database_options *options,
                    struct state_record *state) {
    *state = (struct state_record){0};
    corruption_guard_enter();
    int error = open_environment(database, options);
    if (!error)
        error = check_length(database);
    if (!error)
        error = open_tables(database, state);
    if (!error)
        measure(database);
    corruption_guard_leave();
    return error;
}

/* The marker goes last, so that a crash in between cannot bring the database back into use. */
static int set_aside(struct database *database, const char *reason) {
    const struct folder *folder = database->folder;
    database_close(database);
    if (renameat(folder->fd, FOLDER_DATABASE, folder->fd, FOLDER_SET_ASIDE) < 0 && errno != ENOENT)
        return errno;
    if (fsync(folder->fd) < 0)
        return errno;
    unlinkat(folder->fd, FOLDER_DAMAGE_MARKER, 0);
    log_warning("the cache's database was damaged (%s), so it is set aside as %s/" FOLDER_SET_ASIDE
                ", which may be deleted, and the cache starts empty",
                reason, folder->path);
    return 0;
}

bool database_open(struct database *database, const struct folder *folder,
                   const struct database_options *options, struct state_record *state) {
    *database = (struct database){.folder = folder};
    unlinkat(folder->fd, FOLDER_DATABASE_COPY, 0);
    int error = 0;
    if (faccessat(folder->fd, FOLDER_DAMAGE_MARKER, F_OK, 0) == 0)
        error = set_aside(database, "as the last run found");
    if (!error)
        error = try_open(database, options, state);
    if (database_error_is_damage(error)) {
        error = set_aside(database, error == MDB_PAGE_NOTFOUND ? "truncated" : mdb_strerror(error));
        if (!error)
            error = try_open(database, options, state);
    }
    if (!error && fsync(folder->fd) < 0)
        error = errno;
    if (error)
        log_error("cannot open the cache in %s: %s", folder->path, mdb_strerror(error));
    return !error;
}

void database_close(struct database *database) {
    if (database->env)
        mdb_env_close(database->env);
    database->env = NULL;
}

int database_compact(struct database *database) {
    int folder = database->folder->fd;
    int copy = openat(folder, FOLDER_DATABASE_COPY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    corruption_guard_enter();
    int error = copy < 0 ? errno : mdb_env_copyfd2(database->env, copy, MDB_CP_COMPACT);
    corruption_guard_leave();
    database_close(database);
    if (!error &&
        (fsync(copy) < 0 || renameat(folder, FOLDER_DATABASE_COPY, folder, FOLDER_DATABASE) < 0))
        error = errno;
    if (copy >= 0)
        close(copy);
    return error;
}

int database_read(struct database *database, MDB_dbi table,
                  int (*read)(void *context, MDB_cursor *cursor), void *context) {
    if (database->broken)
        return MDB_CORRUPTED;
    MDB_txn *txn;
    MDB_cursor *cursor;
    corruption_guard_enter();
    int error = mdb_txn_begin(database->env, NULL, MDB_RDONLY, &txn);
    if (!error) {
        error = mdb_cursor_open(txn, table, &cursor);
        if (!error) {
            error = read(context, cursor);
            mdb_cursor_close(cursor);
        }
        mdb_txn_abort(txn);
    }
    corruption_guard_leave();
    database_note_error(database, error);
    return error;
}

/* A record of more than half a page has pages of its own, and in LMDB 0.9 their count is in the
 * four bytes before it. Given a damaged count, LMDB would list billions of pages as free, and take
 * gigabytes of memory for it. */
int database_check_deletable(const struct database *database, struct span record) {
    uint32_t pages = 0;
    if (record.length > database->page_size / 2)
        memcpy(&pages, record.data - sizeof pages, sizeof pages);
    return pages <= RECORD_LIMIT / database->page_size + 1 ? 0 : MDB_CORRUPTED;
}

int database_seek_queue_record(MDB_cursor *queue, uint64_t queue_key, struct queue_record *queued) {
    uint64_t number;
    struct span key = database_number_key(queue_key, &number), record;
    int error = database_move(queue, MDB_SET_RANGE, &key, &record);
    if (error)
        return error;
    if (key.length != sizeof number)
        return MDB_CORRUPTED;
    memcpy(&number, key.data, sizeof number);
    number = be64toh(number);
    return number >= queue_key && queue_record_decode(number, record, queued) ? 0 : MDB_CORRUPTED;
}
