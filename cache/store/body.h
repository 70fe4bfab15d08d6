/* Reading a body file on a reactor without waiting for the disk. Workers open the file, and read
 * and check each block that was not written or served lately. The descriptor outlives eviction. */
#ifndef CACHE_STORE_BODY_H
#define CACHE_STORE_BODY_H

#include "cache/store/reader.h"

/* It lives in the asker's memory. A zeroed one is closed. */
struct body_cursor {
    struct body_file *file; /* NULL when closed; the rest is the store's */
    struct link link;
    struct task *wake;
};

/* Both return false if memory ran out. The entry need not outlast the call. */
bool body_open(struct body_cursor *cursor, struct store_reader *reader, const struct entry *entry,
               struct task *wake);
/* For a body that may still be growing. It holds the spool. */
bool body_open_spool(struct body_cursor *cursor, struct store_reader *reader, struct spool *spool,
                     struct task *wake);
void body_close(struct body_cursor *cursor);

enum body_state {
    BODY_READY,
    BODY_WAIT, /* `wake` will be scheduled */
    BODY_LOST, /* missing, damaged or unreadable; an entry that can never be served is dropped */
};

/* Asks for the byte at `offset`, which is within the body, or for a spool, within what has been
 * appended. With BODY_READY, *count bytes (at least one) from that same offset of *fd may be sent
 * now. It reads ahead. */
enum body_state body_reach(struct body_cursor *cursor, uint64_t offset, int *fd, uint64_t *count);

#endif
