/* Memory that one thread keeps for its next use, the most recently used first. */
#ifndef CORE_FREE_LIST_H
#define CORE_FREE_LIST_H

#include <stddef.h>

#include "core/list.h"

#define FREE_LIST_LIMIT 64

struct free_list {
    struct link *top; /* each item's `next` is the one below it */
    size_t count;
};

static inline void free_list_init(struct free_list *list) {
    *list = (struct free_list){0};
}

/* NULL if it is empty. */
static inline struct link *free_list_take(struct free_list *list) {
    struct link *latest = list->top;
    if (latest) {
        list->top = latest->next;
        *latest = (struct link){0};
        list->count--;
    }
    return latest;
}

/* False if it is full, and the item is still the caller's to free. */
static inline bool free_list_keep(struct free_list *list, struct link *item) {
    if (list->count == FREE_LIST_LIMIT)
        return false;
    item->next = list->top;
    list->top = item;
    list->count++;
    return true;
}

#endif
