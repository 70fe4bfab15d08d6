/* Reading the database of format 1, in which small bodies lay beside their heads, and giving its
 * pages back to the disk as it is read. Functions that return an int give 0, an errno or one of
 * LMDB's codes. */
#ifndef CACHE_STORE_FORMAT1_H
#define CACHE_STORE_FORMAT1_H

#include "cache/store/database.h"
#include "core/buffer.h"

#define FORMAT1_KEY_LIMIT (RECORD_KEY_LIMIT + 1)

/* A zeroed one is closed. */
struct format1 {
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi entries, queue;
    size_t page_size;
    uint64_t objects;
};

/* It writes nothing. *state gets all but the totals. format1_close must be called in any case. */
int format1_open(struct format1 *old, const char *path, struct state_record *state);
void format1_close(struct format1 *old);
bool format1_has_vanished(const struct format1 *old);

/* It points into the map. */
struct format1_entry {
    struct span old_key, key; /* the second as format 2 has it */
    struct entry entry;
    enum s3fifo_queue queue;
    struct span small_body;
};

/* Shows `visit` each sound entry from the key `from` on, until it returns false: then the result is
 * 0, and the walk can be resumed from that entry's old key. At the end it is MDB_NOTFOUND. With
 * `passed`, it reads the bodies too, and lists there the pages that it has no more use for. */
int format1_walk(const struct format1 *old, struct span from, struct buffer *passed,
                 bool (*visit)(void *context, const struct format1_entry *found), void *context);
/* Lists the pages of the eviction queues, for which there is no use at all. */
void format1_list_queues(const struct format1 *old, struct buffer *passed);
/* Punches those pages out of the file, if its file system can, and empties the list. */
void format1_discard(struct buffer *passed);

#endif
