/* The syntax of the configuration file: "key = value" lines and [headings], with comments. */
#ifndef CONF_INI_FILE_H
#define CONF_INI_FILE_H

#include "conf/faults.h"

/* The spans last only for the call. */
struct ini_file_visitor {
    /* A line that starts with "[", whole. */
    void (*begin)(void *context, struct span heading, struct place place);
    void (*assign)(void *context, struct span key, struct span value, struct place place);
    void *context;
};

/* Visits each line in turn, and adds a fault for each that is of neither kind. Returns 0, or an
 * errno for text_file_problem if the file cannot be read. */
int ini_file_read(const char *path, struct faults *faults, const struct ini_file_visitor *visitor);
/* The same for text that is in memory. */
void ini_file_read_text(struct span text, const char *name, struct faults *faults,
                        const struct ini_file_visitor *visitor);

#endif
