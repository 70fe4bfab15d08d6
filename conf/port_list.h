/* A set of TCP ports. */
#ifndef CONF_PORT_LIST_H
#define CONF_PORT_LIST_H

#include <stdbool.h>
#include <stdint.h>

struct port_list {
    uint8_t bits[(UINT16_MAX + 1) / 8];
};

static inline bool port_list_has(const struct port_list *list, uint16_t port) {
    return list->bits[port / 8] >> (port % 8) & 1;
}

#endif
