/* The fetch's side of a fill: giving it a response, and seeing that response to the store. All of
 * it runs on the fetch's reactor. */
#ifndef CACHE_FILL_FEED_H
#define CACHE_FILL_FEED_H

#include "cache/fill.h"

/* With more than this in all windows, no large body is taken on. From a quarter of it, windows are
 * small, and from a sixteenth, they keep nothing that has been spooled. */
#define FEED_MEMORY_LIMIT (64 * MIB)

/* The waker is woken when there is room again, the first reader has come or the last has left, or
 * a purge has matched the fill. */
void feed_attach(struct fill *fill, struct waker *feeder);
/* Ends the feeding. A response that has not ended then fails for `reason`. */
void feed_detach(struct fill *fill, enum reason reason);

/* One of these three, or feed_detach, ends FILL_PENDING. The first two return false if memory ran
 * out or there is no room for the body, and then change nothing. */

/* A head whose body is to follow. */
bool feed_begin(struct fill *fill, const struct entry *entry);
/* A new head for a stored body. With a refusal, it is for the client that asked, alone. */
bool feed_refresh(struct fill *fill, const struct entry *entry, struct span small_body,
                  enum reason refusal);
/* A response that does not go through the fill. `phase` is FILL_PASSED, or FILL_FAILED if those who
 * wait should go on waiting, behind one of their number. */
void feed_decline(struct fill *fill, enum fill_phase phase, enum reason refusal);

/* Due before feed_detach, for a body with no length whose origin closed without close_notify. */
void feed_note_bare_close(struct fill *fill);

/* How many bytes may be added. With none, look again within a second: stalls are timed here. */
size_t feed_room(struct fill *fill, int64_t steady_now);

/* Adds bytes that fit in the room last seen. A body that passes `size_limit` is not stored. False
 * if memory ran out. */
bool feed_add(struct fill *fill, struct span bytes, bool is_last, uint64_t size_limit);

#endif
