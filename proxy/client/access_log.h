/* One reactor's share of the access log. Lines gather here, and go to the logger in batches. */
#ifndef PROXY_CLIENT_ACCESS_LOG_H
#define PROXY_CLIENT_ACCESS_LOG_H

#include "core/logger.h"
#include "core/timer.h"
#include "proxy/client/record.h"

struct access_log {
    struct logger *logger; /* NULL when the log is off */
    struct buffer lines;
    struct timer timer;
    struct task flush;
};

void access_log_init(struct access_log *log, struct reactor *reactor, struct logger *logger);
/* Passes on what has gathered. */
void access_log_free(struct access_log *log);

void access_log_write(struct access_log *log, const struct record *record);

#endif
