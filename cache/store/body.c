#include "cache/store/body.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "cache/store/drop.h"
#include "cache/store/reader_parts.h"
#include "cache/store/spool_parts.h"

/* How long after it was read or served a block is trusted to be in the page cache. */
#define WARM_TIME (3 * SECOND)
#define READ_AHEAD 2 /* blocks */
#define RUN_LIMIT 4  /* blocks that are handed out at once */
/* So much of a spool's end was written lately. */
#define SPOOL_WARM_TAIL (32 * MIB)

/* A worker's job: to read and check one block, and before that, to open the file if need be. */
struct check {
    struct job job;
    struct body_file *file; /* the worker reads only what never changes */
    uint64_t block;
    int fd;
    enum block_verdict verdict;
};

static struct block_note *note_for(struct body_file *file, uint64_t block) {
    return &file->notes[block % file->note_count];
}

static void run_check(struct job *job) {
    struct check *check = OWNER_OF(job, struct check, job);
    const struct body_file *file = check->file;
    struct store *store = file->owner->store;
    store->cold_reads++;
    if (file->spool) {
        check->verdict = spool_check(file->spool, check->block);
        return;
    }
    if (check->fd < 0)
        check->fd = folder_open_body(&store->folder, file->serial, O_RDONLY);
    if (check->fd >= 0)
        check->verdict = block_check(check->fd, file->length, file->seal, check->block);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        check->verdict = BLOCK_UNKNOWN;
    else
        check->verdict = BLOCK_DAMAGED;
}

static void end_check(struct job *job) {
    struct check *check = OWNER_OF(job, struct check, job);
    struct body_file *file = check->file;
    struct reactor *reactor = file->owner->reactor;
    struct block_note *note = note_for(file, check->block);
    file->fd = check->fd;
    file->opening = false;
    if (check->verdict == BLOCK_SOUND) {
        *note = (struct block_note){check->block, reactor_now(reactor) + WARM_TIME, NOTE_PLAIN};
    } else {
        note->state = NOTE_LOST;
        body_file_unlist(file);
    }
    if (check->verdict == BLOCK_DAMAGED && !file->spool) {
        drop_note_lost_body(file->owner->store, file->serial);
        drop_damaged(file->owner->store, file->url, &file->variant, file->entry_serial);
    }
    for (struct link *link; (link = list_shift(&file->waiters));)
        reactor_schedule(reactor, OWNER_OF(link, struct body_cursor, link)->wake);
    free(check);
    body_file_release(file);
}

/* Afterwards some check of the file is under way, unless it returns false. */
static bool start_check(struct body_file *file, uint64_t block) {
    struct block_note *note = note_for(file, block);
    if (file->opening || note->state == NOTE_CHECKING)
        return true;
    struct check *check = note->state == NOTE_LOST ? NULL : malloc(sizeof *check);
    if (!check)
        return false;
    *check = (struct check){
        .job = {.work = run_check, .done = end_check, .reactor = file->owner->reactor},
        .file = file,
        .block = block,
        .fd = file->fd};
    if (!store_submit_read(file->owner->store, &check->job)) {
        free(check);
        return false;
    }
    *note = (struct block_note){.block = block, .state = NOTE_CHECKING};
    file->opening = !file->spool && file->fd < 0;
    file->users++;
    return true;
}

static bool is_warm(struct body_file *file, uint64_t block, uint64_t length, int64_t now) {
    const struct block_note *note = note_for(file, block);
    return (note->block == block && now < note->warm_until) ||
           (file->spool && block * BLOCK_SIZE + SPOOL_WARM_TAIL >= length);
}

static bool attach(struct body_cursor *cursor, struct body_file *file, struct task *wake) {
    *cursor = (struct body_cursor){.file = file, .wake = wake};
    return file != NULL;
}

bool body_open(struct body_cursor *cursor, struct store_reader *reader, const struct entry *entry,
               struct task *wake) {
    return attach(cursor, body_file_for_entry(&reader->files, entry), wake);
}

bool body_open_spool(struct body_cursor *cursor, struct store_reader *reader, struct spool *spool,
                     struct task *wake) {
    return attach(cursor, body_file_for_spool(&reader->files, spool), wake);
}

void body_close(struct body_cursor *cursor) {
    link_remove(&cursor->link);
    if (cursor->file)
        body_file_release(cursor->file);
    cursor->file = NULL;
}

enum body_state body_reach(struct body_cursor *cursor, uint64_t offset, int *fd, uint64_t *count) {
    struct body_file *file = cursor->file;
    uint64_t length = file->spool ? file->spool->length : file->length;
    uint64_t first = offset / BLOCK_SIZE, blocks = block_count(length), end = first;
    int64_t now = reactor_now(file->owner->reactor);
    link_remove(&cursor->link);
    if (offset >= length)
        return BODY_LOST;
    for (; end < MIN(first + RUN_LIMIT, blocks) && is_warm(file, end, length, now); end++) {
        struct block_note *note = note_for(file, end);
        if (note->block == end && note->warm_until)
            note->warm_until = now + WARM_TIME;
    }
    if (end == first && !start_check(file, first))
        return BODY_LOST;
    for (uint64_t ahead = first + 1; ahead < MIN(first + 1 + READ_AHEAD, blocks); ahead++)
        if (!is_warm(file, ahead, length, now))
            start_check(file, ahead);
    if (end == first) {
        list_append(&file->waiters, &cursor->link);
        return BODY_WAIT;
    }
    *fd = file->spool ? file->spool->fd : file->fd;
    *count = MIN(end * BLOCK_SIZE, length) - offset;
    return BODY_READY;
}
