#include "cache/store/body_file.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/store/spool_parts.h"
#include "cache/store/store.h"

/* An open file keeps its room on the disk even after eviction, so not for long. */
#define IDLE_TIME (3 * SECOND)
#define IDLE_LIMIT 4096
#define DESCRIPTOR_SHARE 8 /* idle files take one in so many of the process's */
#define NOTE_LIMIT 256
#define SPOOL_NOTES 8

static void close_file(struct job *job) {
    struct body_file *file = OWNER_OF(job, struct body_file, closing);
    if (file->fd >= 0)
        close(file->fd);
    free(file);
}

/* Closing the last descriptor of an evicted file frees its blocks, which takes time. */
static void destroy(struct body_file *file) {
    body_file_unlist(file);
    spool_release(file->spool);
    file->closing.work = close_file;
    if (file->fd < 0 || !store_submit_read(file->owner->store, &file->closing))
        close_file(&file->closing);
}

static struct body_file *oldest_idle(const struct body_files *files) {
    struct link *link = list_first(&files->idle);
    return link ? OWNER_OF(link, struct body_file, idle_link) : NULL;
}

static void destroy_oldest_idle(struct body_files *files) {
    files->idle_count--;
    destroy(OWNER_OF(list_shift(&files->idle), struct body_file, idle_link));
}

static void close_idle(struct task *task) {
    struct body_files *files = OWNER_OF(task, struct body_files, close_idle);
    int64_t now = reactor_now(files->reactor);
    while (files->idle_count && oldest_idle(files)->idle_since + IDLE_TIME <= now)
        destroy_oldest_idle(files);
    timer_stop(&files->timer);
    if (files->idle_count)
        timer_start(&files->timer, SECOND);
}

bool body_files_init(struct body_files *files, struct store *store, struct reactor *reactor) {
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    *files = (struct body_files){
        .store = store,
        .reactor = reactor,
        .idle_limit = MIN(descriptors.rlim_cur / DESCRIPTOR_SHARE / store->reactors, IDLE_LIMIT),
        .close_idle.run = close_idle};
    list_init(&files->idle);
    timer_init(&files->timer, reactor, &files->close_idle);
    return table_init(&files->by_serial, IDLE_LIMIT);
}

void body_files_free(struct body_files *files) {
    while (files->idle_count)
        destroy_oldest_idle(files);
    timer_stop(&files->timer);
    task_cancel(&files->close_idle);
    table_free(&files->by_serial);
}

static struct body_file *new_file(struct body_files *files, size_t note_count, struct span url) {
    struct body_file *file =
        calloc(1, sizeof *file + note_count * sizeof file->notes[0] + url.length);
    if (!file)
        return NULL;
    char *cursor = (char *)&file->notes[note_count];
    file->owner = files;
    file->users = 1;
    file->fd = -1;
    file->url = span_place(url, &cursor);
    file->note_count = note_count;
    list_init(&file->waiters);
    return file;
}

static struct span key_of(const uint64_t *serial) {
    return (struct span){(const char *)serial, sizeof *serial};
}

struct body_file *body_file_for_entry(struct body_files *files, const struct entry *entry) {
    struct table_item *item = table_find(&files->by_serial, key_of(&entry->body_serial));
    struct body_file *file;
    if (item) {
        file = OWNER_OF(item, struct body_file, item);
        files->idle_count -= file->users++ == 0;
        link_remove(&file->idle_link);
    } else {
        file = new_file(files, MIN(block_count(entry->length), NOTE_LIMIT), entry->url);
        if (!file)
            return NULL;
        file->serial = entry->body_serial;
        file->length = entry->length;
        file->seal = entry->seal;
        file->variant = entry->variant;
        file->listed = true;
        table_add(&files->by_serial, &file->item, key_of(&file->serial));
    }
    file->entry_serial = MAX(file->entry_serial, entry->serial);
    return file;
}

struct body_file *body_file_for_spool(struct body_files *files, struct spool *spool) {
    struct body_file *file = new_file(files, SPOOL_NOTES, SPAN(""));
    if (file)
        file->spool = spool_hold(spool);
    return file;
}

void body_file_release(struct body_file *file) {
    struct body_files *files = file->owner;
    if (--file->users)
        return;
    if (!file->listed || file->fd < 0) {
        destroy(file);
        return;
    }
    file->idle_since = reactor_now(files->reactor);
    list_append(&files->idle, &file->idle_link);
    if (++files->idle_count > files->idle_limit)
        destroy_oldest_idle(files);
    if (!timer_is_running(&files->timer))
        timer_start(&files->timer, IDLE_TIME);
}

void body_file_unlist(struct body_file *file) {
    if (file->listed)
        table_remove(&file->owner->by_serial, &file->item);
    file->listed = false;
}
