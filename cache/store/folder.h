/* The cache's folder and the names in it. Everything here may wait for the disk. */
#ifndef CACHE_STORE_FOLDER_H
#define CACHE_STORE_FOLDER_H

#include <stdbool.h>

#include "core/macros.h"

#define FOLDER_DATABASE "data.mdb"
#define FOLDER_DATABASE_COPY "data.mdb.new"
#define FOLDER_SET_ASIDE "damaged.mdb"
#define FOLDER_DAMAGE_MARKER "damage-found"

/* What the folders themselves and the small files take on a common file system. */
#define FOLDER_OVERHEAD (96 * KIB)

struct folder {
    char *path;
    int fd; /* holds the lock, which the kernel lifts however the process ends */
};

/* Makes the folder if need be, locks it and checks its format. If it fails it logs why, and
 * folder_close must still be called. */
bool folder_open(struct folder *folder, const char *path);
void folder_close(struct folder *folder);

/* 0 if the file is missing. */
uint64_t folder_disk_use(const struct folder *folder, const char *name);

/* These fail as open and fsync do. */
int folder_open_body(const struct folder *folder, uint64_t serial, int flags);
int folder_sync_body_name(const struct folder *folder, uint64_t serial);
void folder_remove_body(const struct folder *folder, uint64_t serial);

/* Calls `visit` for each body file, until it returns false. */
void folder_each_body(const struct folder *folder, bool (*visit)(void *context, uint64_t serial),
                      void *context);

#endif
