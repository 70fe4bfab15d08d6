/* Opening the access log. These may block, so once the reactors run they are for a worker. */
#ifndef PROXY_SERVER_LOG_FILE_H
#define PROXY_SERVER_LOG_FILE_H

#include "core/buffer.h"
#include "core/logger.h"

/* Both take "-" for standard output, and add a line to `problems` if they fail. */

struct logger *log_file_open(const char *path, struct buffer *problems);
/* If it fails, the logger keeps the file that it has. */
bool log_file_reopen(struct logger *logger, const char *path, struct buffer *problems);

#endif
