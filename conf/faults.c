#include "conf/faults.h"

#include <stdio.h>

static void hide_controls(struct buffer *text, size_t from) {
    for (size_t i = text->start + from; i < text->end; i++)
        if ((unsigned char)text->data[i] < ' ' || text->data[i] == '\x7f')
            text->data[i] = '?';
}

void faults_add(struct faults *faults, struct place place, const char *format, ...) {
    if (faults_are_full(faults))
        return;
    struct buffer *text = faults->text;
    if (++faults->count > FAULT_LIMIT) {
        buffer_add_text(text, "larder: there are more faults; mend these first\n");
        return;
    }
    size_t start = buffer_length(text);
    buffer_add_text(text, place.name ? place.name : "larder");
    if (place.line)
        buffer_printf(text, ":%u", place.line);
    buffer_add_text(text, ": ");
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(text, format, arguments);
    va_end(arguments);
    hide_controls(text, start);
    buffer_add_byte(text, '\n');
}

const char *faults_quote(struct span text, char quotation[QUOTATION_SIZE]) {
    size_t length = 0, taken = 0;
    quotation[length++] = '"';
    while (taken < text.length && length < QUOTATION_SIZE - sizeof "\\xNN...\"") {
        unsigned char byte = (unsigned char)text.data[taken++];
        length += (size_t)snprintf(quotation + length, QUOTATION_SIZE - length,
                                   byte < ' ' || byte > '~' ? "\\x%02x" : "%c", byte);
    }
    snprintf(quotation + length, QUOTATION_SIZE - length, taken < text.length ? "...\"" : "\"");
    return quotation;
}
