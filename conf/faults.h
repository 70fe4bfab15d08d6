/* What is wrong with a configuration, as lines of the form "FILE:LINE: what is wrong". */
#ifndef CONF_FAULTS_H
#define CONF_FAULTS_H

#include "core/buffer.h"

#define FAULT_LIMIT 20
#define WARNING_LIMIT 200
#define FILE_WARNING_LIMIT 5U /* of one kind, before a line that gives their number */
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

/* What is not printable UTF-8 becomes '?'. Past FAULT_LIMIT, one last line says that there are
 * more. */
void faults_add(struct faults *faults, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Lines of the same form, about what does not stop a configuration from loading. */
struct warnings {
    struct buffer text;
    unsigned count;
};

/* Past WARNING_LIMIT, one last line says that there are more. */
void warnings_add(struct warnings *warnings, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whether to stop looking for faults. */
static inline bool faults_are_full(const struct faults *faults) {
    return faults->count > FAULT_LIMIT;
}

/* Writes `text` in quotes, cut short if it is long. Control characters, invisible ones and bytes
 * that are not UTF-8 become \xNN. Returns `quotation`. */
const char *faults_quote(struct span text, char quotation[QUOTATION_SIZE]);
/* The same, valid to the end of the enclosing block. */
#define QUOTED(text) faults_quote(text, (char[QUOTATION_SIZE]){0})

#endif
