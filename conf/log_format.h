/* The forms that a line of the access log may take. */
#ifndef CONF_LOG_FORMAT_H
#define CONF_LOG_FORMAT_H

enum log_format { LOG_FORMAT_SQUID, LOG_FORMAT_COMBINED, LOG_FORMAT_JSON };

#endif
