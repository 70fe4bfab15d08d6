/* An intrusive, circular, doubly linked list. A zeroed link is in no list. */
#ifndef CORE_LIST_H
#define CORE_LIST_H

#include <stdbool.h>

#include "core/macros.h"

struct link {
    struct link *next, *previous;
};

struct list {
    struct link ends;
};

/* Visits each link in order. The body may remove the link it is visiting, but no other. */
#define LIST_EACH(each, list)                                                                      \
    for (struct link * (each) = (list)->ends.next, *each##_next = (each)->next;                    \
         (each) != &(list)->ends; (each) = each##_next, each##_next = (each)->next)

static inline void list_init(struct list *list) {
    list->ends.next = list->ends.previous = &list->ends;
}

static inline bool list_is_empty(const struct list *list) {
    return list->ends.next == &list->ends;
}

static inline bool link_is_listed(const struct link *link) {
    return link->next != NULL;
}

static inline struct link *list_first(const struct list *list) {
    return list_is_empty(list) ? NULL : list->ends.next;
}

static inline struct link *list_last(const struct list *list) {
    return list_is_empty(list) ? NULL : list->ends.previous;
}

static inline void list_append(struct list *list, struct link *link) {
    link->previous = list->ends.previous;
    link->next = &list->ends;
    link->previous->next = link;
    list->ends.previous = link;
}

/* Does nothing to a link that is in no list. */
static inline void link_remove(struct link *link) {
    if (!link_is_listed(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = link->previous = NULL;
}

/* Removes and returns the first link, or returns NULL. */
static inline struct link *list_shift(struct list *list) {
    struct link *first = list_first(list);
    if (first) {
        list->ends.next = first->next;
        first->next->previous = &list->ends;
        first->next = first->previous = NULL;
    }
    return first;
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_take_all(struct list *to, struct list *from) {
    if (list_is_empty(from))
        return;
    from->ends.next->previous = to->ends.previous;
    to->ends.previous->next = from->ends.next;
    from->ends.previous->next = &to->ends;
    to->ends.previous = from->ends.previous;
    list_init(from);
}

#endif
