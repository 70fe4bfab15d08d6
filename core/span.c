#include "core/span.h"

bool bytes_equal_nocase(const char *a, const char *b, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (a[i] != b[i] && ascii_lower(a[i]) != ascii_lower(b[i]))
            return false;
    return true;
}

bool span_contains(struct span span, struct span part) {
    return span.length && memmem(span.data, span.length, part.data, part.length);
}

bool span_to_number(struct span span, uint64_t *number) {
    uint64_t value = 0;
    for (size_t i = 0; i < span.length; i++) {
        if (!ascii_is_digit(span.data[i]))
            return false;
        unsigned digit = (unsigned)(span.data[i] - '0');
        value = value > (UINT64_MAX - digit) / 10 ? UINT64_MAX : value * 10 + digit;
    }
    *number = value;
    return span.length > 0;
}
