/* Comparing names as people type them: letter case is ignored, and "_" is the same as "-". */
#ifndef CONF_SPELLING_H
#define CONF_SPELLING_H

#include "core/span.h"

bool spelling_matches(struct span typed, const char *name);

/* The search for what was meant by `typed`. Zero the rest, then offer each right name. */
struct spelling {
    struct span typed;
    const char *nearest; /* NULL until a name resembles it */
    size_t distance;     /* to the nearest, in slips of the finger */
};

/* `name` must outlive the search. One that says the opposite of what was typed is passed over. */
void spelling_offer(struct spelling *spelling, const char *name);

#endif
