#include "cache/entry.h"

#include <stdlib.h>

struct entry_copy *entry_copy(const struct entry *entry, struct span body) {
    struct entry_copy *copy = malloc(sizeof *copy + entry->url.length + entry->head.length +
                                     entry->vary.length + body.length);
    if (!copy)
        return NULL;
    char *cursor = (char *)(copy + 1);
    copy->entry = *entry;
    copy->entry.url = span_place(entry->url, &cursor);
    copy->entry.head = span_place(entry->head, &cursor);
    copy->entry.vary = span_place(entry->vary, &cursor);
    copy->body = span_place(body, &cursor);
    return copy;
}
