/* Diagnostics on standard error, one line each. Any thread. */
#ifndef CORE_LOG_H
#define CORE_LOG_H

#include <stdbool.h>

#include "core/macros.h"

/* Between these two calls, which only the sole running thread may make, lines go through a logger
 * and never block. Outside them they are written directly. */
bool log_start(void);
void log_stop(void);

/* Control characters in the text become '?', and a very long line is cut. */
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
