/* A CONNECT to a host whose HTTPS is cached: ACCEPT, then HELLO, with SIGN if there is no leaf for
 * the host yet. It ends with a connection that carries requests inside TLS, or else as a tunnel. */
#ifndef PROXY_CLIENT_INTERCEPTION_H
#define PROXY_CLIENT_INTERCEPTION_H

#include "proxy/client/exchange.h"

enum step interception_run(struct request *request);
/* Accepts NULL. */
void interception_free(struct interception *interception);

/* For a request inside: sets its URL from the CONNECT's target and its own, or sets its failure. */
void interception_read_target(struct request *request);

#endif
