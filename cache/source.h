/* A cached response as one request reads it, wherever it is: in the map, in a file or in a fill.
 * For the request's reactor.
 *
 * An open source may be kept across any wait. An entry in the map is copied when the store needs
 * its pages back, so read `entry` and `small_body` afresh after a wait or another lookup. */
#ifndef CACHE_SOURCE_H
#define CACHE_SOURCE_H

#include "cache/cache.h"
#include "cache/store/body_reader.h"

/* It lives in the request's memory. A zeroed one, given the first two fields, is closed. */
struct source {
    struct cache_handle *handle;
    struct task *wake;

    struct entry entry; /* from a fill, its length may be HTTP_UNKNOWN_LENGTH */
    struct span small_body;
    bool is_in_map;  /* the two above point into LMDB's map */
    bool is_in_fill; /* the body is read through `reader` */
    bool is_growing; /* and then only forwards */
    bool is_lost;    /* there was no memory for the copy */
    struct store_borrower borrower;
    struct entry_copy *copy;
    struct fill_reader reader;
    struct body_cursor cursor;
};

/* Takes what store_find has just found. */
void source_open_stored(struct source *source, const struct entry *entry, struct span small_body);
/* Takes the response of the fill that source->reader has joined. */
void source_open_fill(struct source *source, const struct fill_state *state);
void source_close(struct source *source);

enum piece_kind {
    PIECE_BYTES,
    PIECE_FILE,
    PIECE_WAIT, /* `wake` will be scheduled */
    PIECE_END,
    PIECE_LOST, /* the rest of the body cannot be had */
};

/* Valid until the next call on the source, the next lookup, or the return to the loop. */
struct piece {
    enum piece_kind kind;
    const char *bytes;
    int fd; /* the piece is at the same offset in the file as in the body */
    uint64_t length;
};

struct piece source_read(struct source *source, uint64_t offset);
/* After PIECE_LOST: whether all that the origin sent lies before `offset`, and it then closed
 * without close_notify. */
bool source_lacks_close_notify(const struct source *source, uint64_t offset);

#endif
