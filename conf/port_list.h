/* A set of TCP ports. */
#ifndef CONF_PORT_LIST_H
#define CONF_PORT_LIST_H

#include "conf/list_entries.h"

struct port_list {
    uint8_t bits[(UINT16_MAX + 1) / 8];
};

static inline bool port_list_has(const struct port_list *list, uint16_t port) {
    return list->bits[port / 8] >> (port % 8) & 1;
}

/* Adds "443" or "1025-65535". Returns NULL or what is wrong, as a phrase that follows the entry. */
const char *port_list_add(struct port_list *list, const struct rule *rule);
void port_list_write(const struct port_list *list, struct buffer *out);

#endif
