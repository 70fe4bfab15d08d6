#include "conf/endpoints.h"

#include <stdlib.h>

#include "conf/list_entries.h"

static const char *parse(struct span text, uint16_t default_port, struct address *address) {
    if (address_parse_with_port(text, default_port, address))
        return NULL;
    struct span port = text, host = span_cut(&port, ':');
    uint64_t number = default_port;
    if (span_equal_nocase(host, SPAN("localhost")) &&
        (!span_has(text, ':') || span_to_number(port, &number)) && number <= UINT16_MAX) {
        *address = (struct address){{127, 0, 0, 1}, (uint16_t)number, ADDRESS_V4};
        return NULL;
    }
    if (!host.length || span_equal(host, SPAN("*")) || span_to_number(text, &number))
        return "lacks an address; write 127.0.0.1:PORT for this machine alone, or 0.0.0.0:PORT "
               "for every network it is on";
    return "is not an IP address with a port up to 65535, such as 127.0.0.1:8080 or [::1]:8080";
}

const char *endpoints_add(struct endpoints *endpoints, struct span text, uint16_t default_port) {
    struct address address;
    const char *problem = parse(text, default_port, &address);
    if (problem || endpoints_have(endpoints, &address))
        return problem;
    if (endpoints->count == ENDPOINT_LIMIT)
        return "is past the 64 addresses that this list may have";
    struct address *items = reallocarray(endpoints->items, endpoints->count + 1, sizeof *items);
    if (!items)
        return rule_no_memory;
    items[endpoints->count++] = address;
    endpoints->items = items;
    return NULL;
}

void endpoints_write(const struct endpoints *endpoints, struct buffer *out) {
    char text[ADDRESS_TEXT_SIZE];
    for (size_t i = 0; i < endpoints->count; i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      address_format_with_port(&endpoints->items[i], text));
}

void endpoints_free(struct endpoints *endpoints) {
    free(endpoints->items);
    *endpoints = (struct endpoints){0};
}

bool endpoints_have(const struct endpoints *endpoints, const struct address *address) {
    for (size_t i = 0; i < endpoints->count && address->port; i++)
        if (endpoints->items[i].port == address->port &&
            address_same_host(&endpoints->items[i], address))
            return true;
    return false;
}
