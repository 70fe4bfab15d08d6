/* One reactor's share of the access log, and of the live events. Both gather here, and go on in
 * batches. */
#ifndef PROXY_ACCOUNTING_ACCESS_LOG_H
#define PROXY_ACCOUNTING_ACCESS_LOG_H

#include "core/logger.h"
#include "core/timer.h"
#include "proxy/accounting/broadcast.h"
#include "proxy/accounting/log_line.h"

struct access_log {
    struct logger *logger; /* NULL when the log is off */
    enum log_format format;
    struct broadcast *broadcast; /* gets server-sent events */

    struct log_time time;
    struct buffer lines, events;
    uint64_t line_count, event_count;
    struct timer timer;
    struct task flush;
};

/* The log starts off. */
void access_log_init(struct access_log *log, struct reactor *reactor, struct broadcast *broadcast);
/* Both pass on what has gathered, and are then done with the logger that it had. */
void access_log_redirect(struct access_log *log, struct logger *logger, enum log_format format);
void access_log_free(struct access_log *log);

/* Whether anybody reads records, and whether anybody reads their stages. */
static inline bool access_log_is_read(const struct access_log *log) {
    return log->logger || broadcast_is_heard(log->broadcast);
}

static inline bool access_log_shows_stages(const struct access_log *log) {
    return (log->logger && log->format == LOG_FORMAT_JSON) || broadcast_is_heard(log->broadcast);
}

void access_log_write(struct access_log *log, const struct record *record);

#endif
