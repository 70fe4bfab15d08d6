#include "dns/name.h"

#define LABEL_LIMIT 63

/* c-ares gives backslashes a meaning, and would read 127.0.0.010 as an address. */
bool dns_name_is_valid(struct span name) {
    bool numeric = true;
    size_t label = 0;
    for (size_t i = 0; i < name.length; i++) {
        char c = name.data[i];
        if (ascii_is_letter(c) || c == '-' || c == '_')
            numeric = false;
        else if (!ascii_is_digit(c) && !(c == '.' && label))
            return false;
        label = c == '.' ? 0 : label + 1;
        if (label > LABEL_LIMIT)
            return false;
    }
    return !numeric && label && name.length <= DNS_NAME_LIMIT;
}
