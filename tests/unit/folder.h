/* Removing the folder that a test has made. */
#ifndef TESTS_UNIT_FOLDER_H
#define TESTS_UNIT_FOLDER_H

#include <ftw.h>
#include <stdio.h>

static inline int remove_item(const char *path, const struct stat *status, int kind,
                              struct FTW *where) {
    (void)status, (void)kind, (void)where;
    return remove(path);
}

/* Returns 0 if it is gone. */
static inline int remove_folder(const char *path) {
    return nftw(path, remove_item, 8, FTW_DEPTH | FTW_PHYS);
}

#endif
