#include "cache/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/store/corruption_guard.h"
#include "core/log.h"

/* The map is far larger than the file will be, since a full map refuses even deletions. */
#define MAP_HEADROOM (256 * MIB)

bool database_error_is_full_disk(int error) {
    return error == ENOSPC || error == EDQUOT || error == EIO; /* LMDB's word for a short write */
}

bool database_error_is_damage(int error) {
    if (error == MDB_NOTFOUND || error == MDB_PANIC)
        return false;
    return error < 0 || error == EINVAL || error == EFAULT;
}

void database_note_error(struct database *database, int error) {
    if (!database_error_is_damage(error))
        return;
    if (!database->has_damage_marker && corruption_guard_write_marker(database->folder->fd))
        database->has_damage_marker = true;
    if (!atomic_exchange(&database->broken, true))
        log_error("the cache's database in %s is damaged (%s)", database->folder->path,
                  mdb_strerror(error));
}

static int file_of(const struct database *database) {
    int fd = -1;
    mdb_env_get_fd(database->env, &fd);
    return fd;
}

bool database_has_vanished(const struct database *database) {
    struct stat file;
    return database->env && fstat(file_of(database), &file) == 0 && file.st_nlink == 0;
}

uint64_t database_extent(MDB_env *env) {
    MDB_envinfo info;
    MDB_stat environment;
    mdb_env_info(env, &info);
    mdb_env_stat(env, &environment);
    return (info.me_last_pgno + 1) * environment.ms_psize;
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
    uint64_t extent = database_extent(database->env);
    if (extent > database->file_size && ftruncate(file_of(database), (off_t)extent) == 0)
        database->file_size = extent;
}

/* Whether the file may grow by far more than one commit needs. */
static bool can_grow(const struct database *database) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY &&
           lseek(file_of(database), (off_t)(database->file_size + GIB), SEEK_SET) >= 0;
}

int database_begin(struct database *database, MDB_txn **txn) {
    if (database->broken)
        return MDB_CORRUPTED;
    read_slots_await(&database->readers);
    int error = mdb_txn_begin(database->env, NULL, 0, txn);
    database->must_reopen |= error == MDB_PANIC;
    return error;
}

int database_commit(struct database *database, MDB_txn *txn) {
    int error = mdb_txn_commit(txn);
    if (!error)
        read_slots_publish(&database->readers);
    measure(database);
    /* A damaged page number has sent a write beyond what the file system can hold. */
    return error == EFBIG && can_grow(database) ? MDB_CORRUPTED : error;
}

static int read_state(struct database *database, MDB_txn *txn, struct state_record *state) {
    MDB_val key = database_value(DATABASE_STATE_KEY), record;
    int error = mdb_get(txn, database->meta, &key, &record);
    if (!error)
        return state_record_decode(database_span(record), state) ? 0 : MDB_CORRUPTED;
    /* The first run may have ended before its first commit. */
    return error == MDB_NOTFOUND && database_live_bytes(database, txn) == 0 ? 0 : error;
}

static int open_tables(struct database *database, bool is_new, struct state_record *state) {
    const char *const names[] = {"meta", "entries", "queue", "files"};
    MDB_dbi *tables[] = {&database->meta, &database->entries, &database->queue, &database->files};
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

static int open_environment(struct database *database, const char *name) {
    const struct folder *folder = database->folder;
    size_t map_size =
        roundup(MIN(database->cache_size, 2 * DATABASE_SIZE_LIMIT), MIB) + MAP_HEADROOM +
        2 * roundup(folder_disk_use(folder, name) + folder_disk_use(folder, FOLDER_OLD_DATABASE),
                    MIB);
    char path[PATH_MAX];
    if ((size_t)snprintf(path, sizeof path, "%s/%s", folder->path, name) >= sizeof path)
        return ENAMETOOLONG;
    if (!can_map(map_size))
        return DATABASE_NO_ADDRESS_SPACE;
    int error = mdb_env_create(&database->env);
    if (error)
        return error;
    mdb_env_set_maxdbs(database->env, 4);
    mdb_env_set_mapsize(database->env, map_size);
    /* Neighbouring pages have nothing to do with each other, so reading ahead wastes memory. */
    error = mdb_env_open(database->env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOTLS | MDB_NORDAHEAD,
                         0600);
    /* LMDB enlarges the map to what the file claims to hold. */
    return error == ENOMEM && can_map(MAP_HEADROOM) ? MDB_INVALID : error;
}

static int check_length(struct database *database) {
    MDB_stat environment;
    struct stat file;
    mdb_env_stat(database->env, &environment);
    if (fstat(file_of(database), &file) < 0)
        return errno;
    database->page_size = environment.ms_psize;
    database->file_size = (uint64_t)file.st_size;
    return database->file_size < database_extent(database->env) ? MDB_PAGE_NOTFOUND : 0;
}

/* An empty file that btrfs will overwrite in place, so that a full disk still allows purges. */
static int create_draft(const struct folder *folder) {
    int fd =
        openat(folder->fd, FOLDER_DATABASE_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int flags;
    if (fd >= 0 && ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0) {
        flags |= FS_NOCOW_FL;
        ioctl(fd, FS_IOC_SETFLAGS, &flags);
    }
    return fd;
}

/* Closes the draft, and unless there is an error already, gives it the database's name. */
static int finish_draft(const struct folder *folder, int draft, int error) {
    if (!error && (fsync(draft) < 0 ||
                   renameat(folder->fd, FOLDER_DATABASE_DRAFT, folder->fd, FOLDER_DATABASE) < 0 ||
                   fsync(folder->fd) < 0))
        error = errno;
    unlinkat(folder->fd, FOLDER_DATABASE_DRAFT, 0);
    close(draft);
    return error;
}

/* A database that a crash or a full disk left half made would pass for a damaged one. */
static int create(struct database *database, struct state_record *state) {
    int draft = create_draft(database->folder);
    if (draft < 0)
        return errno;
    int error = open_environment(database, FOLDER_DATABASE_DRAFT);
    if (!error)
        error = open_tables(database, true, state);
    database_close(database);
    return finish_draft(database->folder, draft, error);
}

static int try_open(struct database *database, struct state_record *state) {
    *state = (struct state_record){0};
    int error = folder_has(database->folder, FOLDER_DATABASE) ? 0 : create(database, state);
    corruption_guard_enter();
    if (!error)
        error = open_environment(database, FOLDER_DATABASE);
    if (!error)
        error = check_length(database);
    if (!error)
        error = open_tables(database, false, state);
    corruption_guard_leave();
    if (error)
        database_close(database);
    return error;
}

int database_set_aside(const struct folder *folder, const char *name, const char *reason) {
    if (renameat(folder->fd, name, folder->fd, FOLDER_SET_ASIDE) < 0)
        return errno == ENOENT ? 0 : errno;
    log_warning("the cache's database was damaged (%s), so it is set aside as %s/" FOLDER_SET_ASIDE
                ", which may be deleted, and the cache starts empty",
                reason, folder->path);
    return fsync(folder->fd) < 0 ? errno : 0;
}

/* The marker goes last, so that a crash in between cannot bring the database back into use. */
static int set_aside(struct database *database, const char *reason) {
    /* Without this one, nothing says what has been purged from the one that is being migrated. */
    unlinkat(database->folder->fd, FOLDER_OLD_DATABASE, 0);
    int error = database_set_aside(database->folder, FOLDER_DATABASE, reason);
    if (error)
        return error;
    unlinkat(database->folder->fd, FOLDER_DAMAGE_MARKER, 0);
    database->was_set_aside = true;
    database->broken = database->has_damage_marker = false;
    return 0;
}

int database_open(struct database *database, struct state_record *state) {
    const struct folder *folder = database->folder;
    database->was_set_aside = database->must_reopen = false;
    unlinkat(folder->fd, FOLDER_DATABASE_DRAFT, 0);
    int error = 0;
    if (database->broken || folder_has(folder, FOLDER_DAMAGE_MARKER))
        error = set_aside(database, "as was found in use");
    if (!error)
        error = try_open(database, state);
    if (database_error_is_damage(error)) {
        error = set_aside(database, error == MDB_PAGE_NOTFOUND ? "truncated" : mdb_strerror(error));
        if (!error)
            error = try_open(database, state);
    }
    return error;
}

int database_attach(struct database *database) {
    corruption_guard_enter();
    int error = read_slots_open(&database->readers, database->env, database->entries);
    corruption_guard_leave();
    return error;
}

void database_close(struct database *database) {
    if (!database->env)
        return;
    read_slots_close(&database->readers);
    mdb_env_close(database->env);
    database->env = NULL;
}

int database_compact(struct database *database) {
    int draft = create_draft(database->folder);
    if (draft < 0)
        return errno;
    corruption_guard_enter();
    int error = mdb_env_copyfd2(database->env, draft, MDB_CP_COMPACT);
    corruption_guard_leave();
    bool is_copied = !error;
    error = finish_draft(database->folder, draft, error);
    if (is_copied)
        database_close(database);
    return error;
}

int database_read(struct database *database, const MDB_dbi *table,
                  int (*read)(void *context, MDB_cursor *cursor), void *context) {
    struct read_slot *slot = read_slot_acquire(&database->readers);
    if (!slot)
        return EBUSY;
    MDB_txn *txn = read_slot_enter(&database->readers, slot);
    MDB_cursor *cursor;
    corruption_guard_enter();
    int error = txn && !database->broken ? mdb_cursor_open(txn, *table, &cursor) : ENODEV;
    if (!error) {
        error = read(context, cursor);
        mdb_cursor_close(cursor);
    }
    corruption_guard_leave();
    database_note_error(database, error);
    read_slot_release(slot);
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
