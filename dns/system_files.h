/* The system's hosts file and resolv.conf, held in memory for the whole process. A thread of their
 * own looks for changes every second, so that no reactor touches either file. */
#ifndef DNS_SYSTEM_FILES_H
#define DNS_SYSTEM_FILES_H

#include "dns/resolv_conf.h"

/* Reads the files and starts the thread. The paths must last until dns_system_stop. False if memory
 * or threads ran out. Only one thread may use this module during either call. */
bool dns_system_start(const char *hosts_path, const char *resolv_conf_path);
void dns_system_stop(void);

/* Takes in any changes now. It blocks, so it is for any thread but a reactor. A file that is
 * missing counts as empty; one that cannot be read keeps its last content, with a warning. */
void dns_system_refresh(void);

/* Any thread. As hosts_find. */
bool dns_system_find_host(struct span name, int family, struct dns_answer *answer);
/* Any thread. If resolv.conf has been read since *version, which starts at 0, this updates both
 * arguments. */
void dns_system_update_conf(struct resolv_conf *conf, unsigned *version);

#endif
