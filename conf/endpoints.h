/* Addresses with their ports, in the order given. A zeroed list is empty. */
#ifndef CONF_ENDPOINTS_H
#define CONF_ENDPOINTS_H

#include "core/address.h"
#include "core/buffer.h"

#define ENDPOINT_LIMIT 64

struct endpoints {
    struct address *items;
    size_t count;
};

/* Adds "ADDRESS:PORT" or "ADDRESS". Returns NULL or what is wrong, as a phrase that follows it. */
const char *endpoints_add(struct endpoints *endpoints, struct span text, uint16_t default_port);
void endpoints_write(const struct endpoints *endpoints, struct buffer *out);
/* Leaves an empty list. */
void endpoints_free(struct endpoints *endpoints);

/* Port 0 stands for any free port, so it is never found. */
bool endpoints_have(const struct endpoints *endpoints, const struct address *address);

#endif
