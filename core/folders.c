#include "core/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool make_one(const char *path) {
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

bool folders_make(const char *path) {
    char *part = strdup(path);
    bool made = part != NULL;
    for (char *slash = part; made && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        made = make_one(part);
        *slash = '/';
    }
    free(part);
    return made && make_one(path);
}
