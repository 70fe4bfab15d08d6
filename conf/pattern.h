/* A regular expression (PCRE2) over bytes. Any thread may match it. */
#ifndef CONF_PATTERN_H
#define CONF_PATTERN_H

#include "core/buffer.h"

struct pattern;

/* NULL if it is wrong, and then `problem` has gained a phrase that follows the text. */
struct pattern *pattern_new(struct span text, struct buffer *problem);
/* Accepts NULL. */
void pattern_free(struct pattern *pattern);
struct span pattern_text(const struct pattern *pattern);

enum pattern_answer {
    PATTERN_DIFFERS,
    PATTERN_MATCHES, /* anywhere in the subject */
    PATTERN_GAVE_UP, /* it ran out of steps or memory */
};

enum pattern_answer pattern_match(const struct pattern *pattern, struct span subject);

#endif
