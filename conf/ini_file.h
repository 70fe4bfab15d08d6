/* The syntax of the configuration file: "key = value" lines, with comments. */
#ifndef CONF_INI_FILE_H
#define CONF_INI_FILE_H

#include "conf/faults.h"

/* The spans last only for the call. */
typedef void ini_file_visitor(void *context, struct span key, struct span value,
                              struct place place);

/* Calls `visit` for each setting in turn, and adds a fault for each line that is none. Returns 0,
 * or an errno for text_file_problem if the file cannot be read. */
int ini_file_read(const char *path, struct faults *faults, ini_file_visitor *visit, void *context);

#endif
