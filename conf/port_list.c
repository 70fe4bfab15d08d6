#include "conf/port_list.h"

const char *port_list_add(struct port_list *list, const struct rule *rule) {
    if (rule_is_keyword(rule, SPAN("none")))
        return NULL;
    struct span text = rule_is_keyword(rule, SPAN("all")) ? SPAN("1-65535") : rule->text;
    struct span high = text, low = span_cut(&high, '-');
    uint64_t first, last;
    if (!span_to_number(low, &first) || !span_to_number(span_has(text, '-') ? high : low, &last) ||
        first == 0 || last > UINT16_MAX)
        return "is not a port from 1 to 65535, or a range such as 8000-8999";
    if (first > last)
        return "ends before it starts";
    for (uint64_t port = first; port <= last; port++)
        list->bits[port / 8] |= (uint8_t)(1 << port % 8);
    return NULL;
}

void port_list_write(const struct port_list *list, struct buffer *out) {
    const char *separator = "";
    for (unsigned port = 1; port <= UINT16_MAX; port++) {
        if (!port_list_has(list, (uint16_t)port))
            continue;
        unsigned first = port;
        while (port < UINT16_MAX && port_list_has(list, (uint16_t)(port + 1)))
            port++;
        buffer_printf(out, "%s%u", separator, first);
        if (port > first)
            buffer_printf(out, "-%u", port);
        separator = ", ";
    }
    if (!*separator)
        buffer_add_text(out, "none");
}
