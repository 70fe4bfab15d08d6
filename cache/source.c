#include "cache/source.h"

#include <stdlib.h>

static void copy_out_of_map(struct store_borrower *borrower) {
    struct source *source = OWNER_OF(borrower, struct source, borrower);
    source->copy = entry_copy(&source->entry, source->small_body);
    source->is_lost = !source->copy;
    source->entry = source->copy ? source->copy->entry : (struct entry){0};
    source->small_body = source->copy ? source->copy->body : SPAN("");
    source->is_in_map = false;
}

void source_open_stored(struct source *source, const struct entry *entry, struct span small_body) {
    source->entry = *entry;
    source->small_body = small_body;
    source->is_in_map = true;
    source->borrower.copy_out = copy_out_of_map;
    store_borrow(source->handle->reader, &source->borrower);
}

void source_open_fill(struct source *source, const struct fill_state *state) {
    source->entry = state->entry;
    source->small_body = state->small_body;
    source->is_in_fill = !state->refreshed;
    source->is_growing = state->phase != FILL_COMPLETE;
}

void source_close(struct source *source) {
    if (source->is_in_map)
        store_cancel_borrow(source->handle->reader);
    if (source->cursor.file)
        body_close(&source->cursor);
    fill_leave(&source->reader);
    if (source->copy) { /* most hits have none, and are spared the call */
        free(source->copy);
        source->copy = NULL;
    }
    source->is_in_map = source->is_in_fill = source->is_growing = source->is_lost = false;
}

static struct piece read_file(struct source *source, uint64_t offset, uint64_t end) {
    struct piece piece = {.kind = PIECE_FILE};
    enum body_state state = body_locate(&source->cursor, offset, &piece.fd, &piece.length);
    if (state != BODY_READY)
        return (struct piece){.kind = state == BODY_WAIT ? PIECE_WAIT : PIECE_LOST};
    piece.length = MIN(piece.length, end - offset);
    return piece;
}

static struct piece read_fill(struct source *source, uint64_t offset) {
    struct span bytes = {0};
    uint64_t spooled;
    switch (fill_read(&source->reader, offset, &bytes, &spooled)) {
    case FILL_IN_MEMORY:
        return (struct piece){.kind = PIECE_BYTES, .bytes = bytes.data, .length = bytes.length};
    case FILL_IN_SPOOL:
        if (source->cursor.file ||
            body_open_spool(&source->cursor, store_body_reader(source->handle->reader),
                            source->reader.fill->spool, source->wake))
            return read_file(source, offset, spooled);
        break;
    case FILL_NOT_YET:
        return (struct piece){.kind = PIECE_WAIT};
    case FILL_AT_END:
        return (struct piece){.kind = PIECE_END};
    case FILL_NEVER:
        break;
    }
    return (struct piece){.kind = PIECE_LOST};
}

struct piece source_read(struct source *source, uint64_t offset) {
    if (source->is_lost)
        return (struct piece){.kind = PIECE_LOST};
    if (source->is_in_fill)
        return read_fill(source, offset);
    if (offset >= source->entry.length)
        return (struct piece){.kind = PIECE_END};
    if (!entry_body_is_file(&source->entry)) {
        struct span rest = span_skip(source->small_body, offset);
        return (struct piece){.kind = PIECE_BYTES, .bytes = rest.data, .length = rest.length};
    }
    if (!source->cursor.file &&
        !body_open(&source->cursor, store_body_reader(source->handle->reader), &source->entry,
                   source->wake))
        return (struct piece){.kind = PIECE_LOST};
    return read_file(source, offset, source->entry.length);
}

bool source_lacks_close_notify(const struct source *source, uint64_t offset) {
    if (!source->is_in_fill)
        return false;
    struct fill_state state = fill_inspect(source->reader.fill);
    return state.lacks_close_notify && offset == state.received;
}
