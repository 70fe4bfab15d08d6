/* Reading small bodies from their segments into memory, so that they leave in one write with their
 * heads. Each is checked once as it is read, and kept while it is popular. One that is in the page
 * cache, in a segment that is open, is read at once; any other is left to a worker. For one
 * reactor's thread alone. */
#ifndef CACHE_STORE_SMALL_BODY_READER_H
#define CACHE_STORE_SMALL_BODY_READER_H

#include "cache/store/stored_body.h"

struct small_body_reader;

/* NULL if memory ran out.  */
struct small_body_reader *small_body_reader_new(const struct body_access *access,

                                                struct reactor *reactor);
/* No cursor may be open, and no job under way. Accepts NULL. */
void small_body_reader_free(struct small_body_reader *reader);

/* It lives in the asker's memory. A zeroed one is closed. */
struct small_body_cursor {
    struct small_body *body;
    struct small_body_job *job;
};

/* For an entry whose body is small and in a segment; the same one until the cursor is closed. With
 * BODY_READY, *bytes is the whole body, and lasts until then. */
enum body_state small_body_read(struct small_body_cursor *cursor, struct small_body_reader *reader,
                                const struct entry *entry, struct task *wake, struct span *bytes);
void small_body_close(struct small_body_cursor *cursor);

#endif
