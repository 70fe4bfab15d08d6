#include "http/field.h"

enum http_field_id http_field_identify(struct span name) {
    /* Spelt out rather than looped over, so that the compiler dispatches on the length. */
#define X(id, text)                                                                                \
    if (name.length == sizeof(text) - 1 && ascii_lower(name.data[0]) == ascii_lower((text)[0]) &&  \
        span_equal_nocase(name, SPAN(text)))                                                       \
        return HTTP_##id;
    HTTP_FIELDS(X)
#undef X
    return HTTP_OTHER_FIELD;
}
