/* larder tail. */
#ifndef PROXY_CLI_TAIL_H
#define PROXY_CLI_TAIL_H

#include "proxy/cli/invocation.h"

/* Prints requests as they end, until the proxy stops or the output is closed. */
enum exit_status tail_run(const struct invocation *invocation);

#endif
