/* Turning a connection whose CONNECT has been accepted into one that carries requests inside TLS:
 * HANDSHAKE, with SIGN if there is no leaf for the host yet. */
#ifndef PROXY_FRONTEND_INTERCEPTION_H
#define PROXY_FRONTEND_INTERCEPTION_H

#include "proxy/framing/http1.h"
#include "proxy/stream/downstream.h"

struct interception;

/* The connection, the client and what the parameters point to must outlast it. It wakes the
 * socket's task. NULL if memory ran out. */
struct interception *interception_new(struct http1 *http1, struct client *client,
                                      const struct interception_params *params);
/* Accepts NULL. */
void interception_free(struct interception *interception);

/* Call it at first and whenever the task has run. With INTERCEPTION_DONE the client is intercepted,
 * unless it has left without a word. */
enum interception_outcome interception_advance(struct interception *interception,
                                               struct failure *failure);

#endif
