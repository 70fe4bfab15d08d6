/* The header of the PROXY protocol, versions 1 and 2, by which a balancer says whom a connection is
 * from. */
#ifndef PROXY_WIRE_PREAMBLE_H
#define PROXY_WIRE_PREAMBLE_H

#include "core/address.h"

/* With this many bytes there is always a verdict. */
#define PREAMBLE_LIMIT ((size_t)4096)

enum preamble_verdict { PREAMBLE_INCOMPLETE, PREAMBLE_PARSED, PREAMBLE_INVALID };

struct preamble {
    size_t length;
    struct address client; /* of no family if it names none, as in a health check */
};

/* Reads from the first byte of a connection. *preamble means something only once it is parsed. */
enum preamble_verdict preamble_parse(struct span input, struct preamble *preamble);

#endif
