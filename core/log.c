#include "core/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/logger.h"

#define LINE_LIMIT 2048

static struct logger *logger;

bool log_start(void) {
    logger = logger_start(STDERR_FILENO);
    return logger != NULL;
}

void log_stop(void) {
    logger_stop(logger);
    logger = NULL;
}

static PRINTF_LIKE(2, 0) void log_line(const char *label, const char *format, va_list arguments) {
    char line[LINE_LIMIT];
    size_t length = (size_t)snprintf(line, sizeof line, "larder: %s", label);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ' || line[length] == '\x7f')
            line[length] = '?';
    line[length++] = '\n';
    if (logger)
        logger_write(logger, (struct span){line, length});
    else
        fwrite(line, 1, length, stderr);
}

#define DEFINE_LEVEL(function, label)                                                              \
    void function(const char *format, ...) {                                                       \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        log_line(label, format, arguments);                                                        \
        va_end(arguments);                                                                         \
    }

DEFINE_LEVEL(log_info, "")
DEFINE_LEVEL(log_warning, "warning: ")
DEFINE_LEVEL(log_error, "error: ")
