/* A whole Larder on threads of this process, which can reach one origin and nothing else.
 *
 * Its rules allow only 127.0.0.1 at port 80. The program is linked with --wrap=connect, which turns
 * that into the origin's own port and aborts before any other connection is tried. Its name server
 * is a socket here, which must stay silent. */
#ifndef TESTS_FUZZ_SANDBOX_H
#define TESTS_FUZZ_SANDBOX_H

#include <stdbool.h>

#define SANDBOX_ORIGIN "http://127.0.0.1"

/* Starts it, unless it runs already; it stops at exit. Returns the origin's listening socket. */
int sandbox_start(void);
/* A new connection to it. */
int sandbox_connect(bool to_admin_port);
bool sandbox_has_asked_dns(void);

#endif
