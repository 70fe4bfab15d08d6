#include "cache/store/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/buffer.h"

/* Writing out begins this often, so that the last sync of a huge body is short. */
#define WRITE_OUT_STEP (8 * MIB)

enum spool_stage {
    SPOOL_GROWING,
    SPOOL_FAILED,
    SPOOL_FINISHED,
    SPOOL_COMMITTED, /* an entry names it; the file and its room are no longer the spool's */
};

struct spool {
    const struct folder *folder;
    struct quota *quota;
    struct workers *pool;
    uint64_t serial, body_seed;
    atomic_uint references;
    _Atomic enum spool_stage stage;

    int fd; /* others may use it once `length` is above zero */
    _Atomic uint64_t length;
    struct room room;
    XXH3_state_t *hash; /* of the last block */

    pthread_mutex_t lock;    /* guards `checksums`; nothing is locked under it */
    struct buffer checksums; /* of the complete blocks, as the file will have them */

    struct job disposal;
};

struct spool *spool_new(const struct spool_options *options, uint64_t body_serial) {
    struct spool *spool = malloc(sizeof *spool);
    XXH3_state_t *hash = spool ? XXH3_createState() : NULL;
    if (!hash) {
        free(spool);
        return NULL;
    }
    *spool = (struct spool){.folder = options->folder,
                            .quota = options->quota,
                            .pool = options->pool,
                            .serial = body_serial,
                            .references = 1,
                            .fd = -1,
                            .hash = hash};
    arc4random_buf(&spool->body_seed, sizeof spool->body_seed);
    XXH3_64bits_reset_withSeed(hash, block_seed(spool->body_seed, 0));
    pthread_mutex_init(&spool->lock, NULL);
    return spool;
}

struct spool *spool_hold(struct spool *spool) {
    spool->references++;
    return spool;
}

static void dispose(struct job *job) {
    struct spool *spool = OWNER_OF(job, struct spool, disposal);
    if (spool->fd >= 0)
        close(spool->fd);
    if (spool->stage != SPOOL_COMMITTED) {
        if (spool->fd >= 0)
            folder_remove_file(spool->folder, FILE_BODY, spool->serial);
        quota_release(spool->quota, &spool->room);
    }
    pthread_mutex_destroy(&spool->lock);
    buffer_free(&spool->checksums);
    XXH3_freeState(spool->hash);
    free(spool);
}

void spool_release(struct spool *spool) {
    if (!spool || --spool->references)
        return;
    spool->disposal.work = dispose;
    /* The queue has room for more spools than there can be descriptors, until the store stops. */
    if (spool->fd < 0 || !workers_submit(spool->pool, &spool->disposal))
        dispose(&spool->disposal);
}

static bool fail(struct spool *spool, int error) {
    spool->stage = SPOOL_FAILED;
    if (error)
        quota_note_failure(spool->quota, error);
    return false;
}

bool spool_promise(struct spool *spool, uint64_t length) {
    return quota_promise(spool->quota, &spool->room, body_file_size(length));
}

/* Has room and a file for a body of `length`, with its checksums. */
static bool prepare(struct spool *spool, uint64_t length) {
    if (spool->stage != SPOOL_GROWING)
        return false;
    if (!spool_promise(spool, length) ||
        !quota_take(spool->quota, &spool->room, body_file_size(length)))
        return fail(spool, 0);
    if (spool->fd < 0)
        spool->fd =
            folder_open_file(spool->folder, FILE_BODY, spool->serial, O_RDWR | O_CREAT | O_EXCL);
    return spool->fd >= 0 || fail(spool, errno);
}

/* `written` bytes have gone out already. */
static bool write_rest(struct spool *spool, const struct iovec *parts, int count, size_t written) {
    for (int i = 0; i < count; i++) {
        struct span rest = span_skip((struct span){parts[i].iov_base, parts[i].iov_len}, written);
        written -= parts[i].iov_len - rest.length;
        while (rest.length) {
            ssize_t taken = write(spool->fd, rest.data, rest.length);
            if (taken <= 0)
                return fail(spool, taken ? errno : ENOSPC);
            rest = span_skip(rest, (size_t)taken);
        }
    }
    return true;
}

/* A short write does not say what stopped it; the next one does. */
static bool write_all(struct spool *spool, const struct iovec *parts, int count) {
    ssize_t written = writev(spool->fd, parts, MIN(count, IOV_MAX));
    return written < 0 ? fail(spool, errno) : write_rest(spool, parts, count, (size_t)written);
}

static void end_block(struct spool *spool, uint64_t next_block) {
    uint64_t checksum = htole64(XXH3_64bits_digest(spool->hash));
    XXH3_64bits_reset_withSeed(spool->hash, block_seed(spool->body_seed, next_block));
    pthread_mutex_lock(&spool->lock);
    buffer_add(&spool->checksums, (struct span){(const char *)&checksum, sizeof checksum});
    pthread_mutex_unlock(&spool->lock);
}

static void digest(struct spool *spool, uint64_t offset, struct span bytes) {
    while (bytes.length) {
        struct span piece = span_first(bytes, BLOCK_SIZE - offset % BLOCK_SIZE);
        XXH3_64bits_update(spool->hash, piece.data, piece.length);
        bytes = span_skip(bytes, piece.length);
        offset += piece.length;
        if (offset % BLOCK_SIZE == 0)
            end_block(spool, offset / BLOCK_SIZE);
        if (offset % WRITE_OUT_STEP == 0)
            sync_file_range(spool->fd, (off_t)(offset - WRITE_OUT_STEP), WRITE_OUT_STEP,
                            SYNC_FILE_RANGE_WRITE);
    }
}

bool spool_append(struct spool *spool, const struct iovec *parts, int count) {
    uint64_t offset = spool->length, end = offset;
    for (int i = 0; i < count; i++)
        end += parts[i].iov_len;
    if (!prepare(spool, end) || !write_all(spool, parts, count))
        return false;
    for (int i = 0; i < count; offset += parts[i++].iov_len)
        digest(spool, offset, (struct span){parts[i].iov_base, parts[i].iov_len});
    if (spool->checksums.failed)
        return fail(spool, ENOMEM);
    spool->length = end;
    return true;
}

bool spool_finish(struct spool *spool) {
    if (!prepare(spool, spool->length))
        return false;
    if (spool->length % BLOCK_SIZE)
        end_block(spool, 0);
    if (spool->checksums.failed)
        return fail(spool, ENOMEM);
    struct span checksums = buffer_span(&spool->checksums);
    if (!write_all(spool, &(struct iovec){(void *)checksums.data, checksums.length}, 1))
        return false;
    if (fdatasync(spool->fd) < 0 || folder_sync_name(spool->folder, FILE_BODY, spool->serial) < 0)
        return fail(spool, errno);
    spool->stage = SPOOL_FINISHED;
    return true;
}

enum block_verdict spool_check(struct spool *spool, uint64_t block) {
    uint64_t checksum;
    pthread_mutex_lock(&spool->lock);
    memcpy(&checksum, buffer_span(&spool->checksums).data + block * sizeof checksum,
           sizeof checksum);
    pthread_mutex_unlock(&spool->lock);
    return block_compare(spool->fd, block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE,
                         block_seed(spool->body_seed, block), le64toh(checksum));
}

uint64_t spool_length(const struct spool *spool) {
    return spool->length;
}

int spool_fd(const struct spool *spool) {
    return spool->fd;
}

bool spool_is_body_of(const struct spool *spool, const struct entry *entry) {
    return spool->stage == SPOOL_FINISHED && spool->length == entry->length &&
           spool->serial == entry->body_serial;
}

uint64_t spool_body_seed(const struct spool *spool) {
    return spool->body_seed;
}

void spool_note_commit(struct spool *spool) {
    quota_adopt(spool->quota, &spool->room);
    spool->stage = SPOOL_COMMITTED;
}
