/* What is wrong with a configuration, as lines of the form "FILE:LINE: what is wrong". */
#ifndef CONF_FAULTS_H
#define CONF_FAULTS_H

#include "core/buffer.h"

#define FAULT_LIMIT 20
#define QUOTATION_SIZE 128

/* Where something was written. */
struct place {
    const char *name; /* a file, a flag or an environment variable; NULL for a default */
    unsigned line;    /* 0 unless it is a line of a file */
};

struct faults {
    struct buffer *text;
    unsigned count;
};

/* Control characters become '?'. Past FAULT_LIMIT, one last line says that there are more. */
void faults_add(struct faults *faults, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whether to stop looking for faults. */
static inline bool faults_are_full(const struct faults *faults) {
    return faults->count > FAULT_LIMIT;
}

/* Writes `text` in quotes, cut short if it is long. Bytes outside printable ASCII become \xNN,
 * which shows up look-alikes such as a typographic dash. Returns `quotation`. */
const char *faults_quote(struct span text, char quotation[QUOTATION_SIZE]);
/* The same, valid to the end of the enclosing block. */
#define QUOTED(text) faults_quote(text, (char[QUOTATION_SIZE]){0})

#endif
