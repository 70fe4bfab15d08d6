/* A record as one line of the access log. A line is printable ASCII, whatever the client and the
 * origin sent, and holds no query. */
#ifndef PROXY_ACCOUNTING_LOG_LINE_H
#define PROXY_ACCOUNTING_LOG_LINE_H

#include "conf/log_format.h"
#include "proxy/accounting/record.h"

/* The time of a line. A zeroed one has not been set. */
struct log_time {
    int64_t wall, second;
    char epoch[24], iso[24], common[32]; /* of that second, in UTC */
};

void log_time_set(struct log_time *time, int64_t wall);

/* With its newline. */
void log_line_write(struct buffer *out, enum log_format format, const struct record *record,
                    const struct log_time *time);

#endif
