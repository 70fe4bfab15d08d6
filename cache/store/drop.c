#include "cache/store/drop.h"

#include <stdlib.h>

#include "cache/store/store.h"

#define DROP_LIMIT 256

struct drop {
    struct store_change change;
    struct store *store;
    struct variant variant;
    char url[];
};

static void end_drop(struct store_change *change) {
    struct drop *drop = OWNER_OF(change, struct drop, change);
    /* Counted only now, since a file is also missing when its entry has just been evicted. */
    drop->store->damaged += change->objects;
    drop->store->drops--;
    free(drop);
}

void drop_damaged(struct store *store, struct span url, const struct variant *variant,
                  uint64_t serial) {
    struct drop *drop = ++store->drops <= DROP_LIMIT ? malloc(sizeof *drop + url.length) : NULL;
    if (!drop) {
        store->drops--;
        return;
    }
    char *cursor = drop->url;
    drop->store = store;
    drop->variant = variant ? *variant : (struct variant){0};
    drop->change = (struct store_change){.action = STORE_REMOVE,
                                         .selector = {SELECT_URL, span_place(url, &cursor)},
                                         .before = variant ? serial + 1 : 0,
                                         .variant = &drop->variant,
                                         .done = end_drop};
    store_submit(store, &drop->change);
}
