/* Splitting a line of the hosts file or of resolv.conf. */
#ifndef DNS_TOKENIZE_H
#define DNS_TOKENIZE_H

#include "core/span.h"

static inline bool separates_words(char c) {
    return ascii_is_blank(c) || c == '\r';
}

/* Takes the next word off the line. It is empty if there is none. */
static inline struct span next_word(struct span *line) {
    while (line->length && separates_words(line->data[0]))
        *line = span_skip(*line, 1);
    size_t length = 0;
    while (length < line->length && !separates_words(line->data[length]))
        length++;
    struct span word = span_first(*line, length);
    *line = span_skip(*line, length);
    return word;
}

#endif
