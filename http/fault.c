#include "http/fault.h"

#include <stdio.h>

#include "http/field.h"
#include "http/line.h"
#include "http/value.h"

#define NAME_LIMIT 32

static struct span leading_token(struct span line) {
    size_t length = 0;
    while (length < line.length && http_is_token_char(line.data[length]))
        length++;
    return span_first(line, length);
}

/* NULL for a good line. */
static const char *complaint_about(struct span line, bool has_cr) {
    struct span value = line, name = span_cut(&value, ':');
    if (line.length && ascii_is_blank(line.data[0]))
        return "starts with white space";
    if (line.length && name.length == line.length)
        return "has no colon";
    if (line.length && !http_is_token(name))
        return http_is_token(span_trim(name)) ? "has a space before its colon"
                                              : "has an invalid name";
    if (span_any(value, http_is_control_but_tab))
        return "has a control character";
    return has_cr ? NULL : "ends without CRLF";
}

static void describe(struct span line, struct span previous_name, const char *complaint,
                     char phrase[HTTP_FAULT_SIZE]) {
    struct span name = leading_token(line);
    const char *subject = "its field ";
    if (!name.length || !(span_has(line, ':') || http_field_identify(name))) {
        name = previous_name;
        subject = name.length ? "the line after its field " : "its second line";
    } else if (!span_starts_with(span_trim(span_skip(line, name.length)), SPAN(":"))) {
        subject = "its line that starts with ";
    }
    snprintf(phrase, HTTP_FAULT_SIZE, "%s%.*s %s", subject, SPAN_ARGS(span_first(name, NAME_LIMIT)),
             complaint);
}

bool http_fault_in_fields(struct span text, char phrase[HTTP_FAULT_SIZE]) {
    for (struct span previous_name = {0}; text.length;) {
        size_t before = text.length;
        struct span line = http_cut_line(&text);
        const char *complaint = complaint_about(line, before - text.length == line.length + 2);
        if (complaint) {
            describe(line, previous_name, complaint, phrase);
            return true;
        }
        if (!line.length)
            break;
        previous_name = leading_token(line);
    }
    return false;
}
