#include "proxy/server/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Without O_NONBLOCK, opening a named pipe that nobody reads would wait for ever. */
static int open_path(const char *path) {
    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0640);
}

static const char *explain(int error) {
    return error == ENXIO ? "it is a pipe that nothing reads, or a socket" : strerrordesc_np(error);
}

struct logger *log_file_open(const char *path, struct buffer *problems) {
    int fd = open_path(path);
    struct logger *logger = fd < 0 ? NULL : logger_start(fd);
    if (!logger)
        buffer_printf(problems, "cannot open the access log %s: %s\n", path,
                      fd < 0 ? explain(errno) : "memory or threads ran out");
    if (!logger && fd > STDERR_FILENO)
        close(fd);
    return logger;
}

bool log_file_reopen(struct logger *logger, const char *path, struct buffer *problems) {
    int fd = open_path(path);
    if (fd < 0)
        buffer_printf(problems, "cannot reopen the access log %s: %s; the old file stays in use\n",
                      path, explain(errno));
    else
        logger_switch(logger, fd);
    return fd >= 0;
}
