/* The client's side of a handshake, with an origin that is verified for chain and name. For the
 * stream's reactor. */
#ifndef PROXY_TLS_GREETING_H
#define PROXY_TLS_GREETING_H

#include "core/step.h"
#include "core/stream.h"
#include "core/workers.h"
#include "http/url.h"
#include "proxy/wire/failure.h"

struct tls_trust;

struct tls_greeting {
    /* Set by the caller, with the rest zeroed. They must outlast the greeting. */
    struct stream *stream; /* plain at first */
    const struct url *url;
    struct tls_trust *trust;
    struct workers *workers;

    struct root_loading *loading;
    struct failure *failure;
};

/* Call it at first and whenever the stream's task has run. With STEP_DONE there is a failure, or
 * the stream carries TLS. */
enum step tls_greeting_advance(struct tls_greeting *greeting, struct failure *failure);
/* Accepts a zeroed one. */
void tls_greeting_end(struct tls_greeting *greeting);

#endif
