/* The header of the PROXY protocol, versions 1 and 2, by which a balancer says whom a connection is
 * from. */
#ifndef PROXY_FRAMING_PROXY_PROTOCOL_H
#define PROXY_FRAMING_PROXY_PROTOCOL_H

#include "core/address.h"

/* With this many bytes there is always a verdict. */
#define PROXY_PROTOCOL_LIMIT ((size_t)4096)

enum proxy_protocol_verdict {
    PROXY_PROTOCOL_INCOMPLETE,
    PROXY_PROTOCOL_PARSED,
    PROXY_PROTOCOL_INVALID
};

struct proxy_header {
    size_t length;
    struct address client; /* of no family if it names none, as in a health check */
};

/* Reads from the first byte of a connection. *PROXY header means something only once it is parsed.
 */
enum proxy_protocol_verdict proxy_protocol_parse(struct span input, struct proxy_header *header);

#endif
