/* LMDB trusts its file, so a damaged page can crash the process. Such a crash, and no other, leaves
 * a marker in the cache's folder, which has the next start set the database aside. */
#ifndef CACHE_STORE_FAULT_H
#define CACHE_STORE_FAULT_H

#include "cache/store/folder.h"

/* Sets and restores the process's handlers for fatal signals. For one folder at a time. */
void fault_watch(const struct folder *folder);
void fault_unwatch(void);

/* Between these, a crash of the calling thread is blamed on the database. They nest. */
void fault_zone_enter(void);
void fault_zone_leave(void);

/* Leaves the marker, durably. Safe in a signal handler. */
bool fault_leave_marker(int folder_fd);

#endif
