#ifndef CORE_FOLDERS_H
#define CORE_FOLDERS_H

#include <stdbool.h>

/* Makes a folder and those above it, for their owner alone, unless they exist. It blocks. On
 * failure, errno says why. */
bool folders_make(const char *path);

#endif
