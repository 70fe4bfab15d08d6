/* LMDB trusts its file, so a damaged page can crash the process. Such a crash, and no other, leaves
 * a marker in the cache's folder, which has the next start set the database aside. */
#ifndef CACHE_STORE_CORRUPTION_GUARD_H
#define CACHE_STORE_CORRUPTION_GUARD_H

#include "cache/store/folder.h"

/* Sets and restores the process's handlers for fatal signals. For one folder at a time. */
void corruption_guard_install(const struct folder *folder);
void corruption_guard_uninstall(void);

/* Between these, a crash of the calling thread is blamed on the database. They nest. */
void corruption_guard_enter(void);
void corruption_guard_leave(void);

/* Leaves the marker, durably. Safe in a signal handler. */
bool corruption_guard_write_marker(int folder_fd);

#endif
