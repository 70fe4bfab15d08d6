#include "conf/faults.h"

#include <openssl/asn1.h>
#include <stdio.h>

/* Controls, and what takes no room or turns the text around. */
static const struct {
    uint32_t first, last;
} unprintable[] = {
    {0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},       {0x61c, 0x61c},
    {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f},   {0xd800, 0xdfff},
    {0xfeff, 0xfeff}, {0xfff9, 0xffff}, {0xe0000, 0xe0fff}, {0x110000, UINT32_MAX},
};

/* The length of the first character, or 0 if it is unprintable or not UTF-8. */
static size_t printable_length(struct span text) {
    unsigned long code;
    int length = UTF8_getc((const uint8_t *)text.data, (int)MIN(text.length, 4), &code);
    if (length <= 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(unprintable); i++)
        if (code >= unprintable[i].first && code <= unprintable[i].last)
            return 0;
    return (size_t)length;
}

static void hide_unprintable(struct buffer *text, size_t from) {
    for (size_t i = text->start + from; i < text->end;) {
        size_t length = printable_length((struct span){text->data + i, text->end - i});
        if (!length)
            text->data[i++] = '?';
        i += length;
    }
}

static PRINTF_LIKE(3, 0) void add_line(struct buffer *text, struct place place, const char *format,
                                       va_list arguments) {
    size_t start = buffer_length(text);
    buffer_add_text(text, place.name ? place.name : "larder");
    if (place.line)
        buffer_printf(text, ":%u", place.line);
    buffer_add_text(text, ": ");
    buffer_vprintf(text, format, arguments);
    hide_unprintable(text, start);
    buffer_add_byte(text, '\n');
}

void faults_add(struct faults *faults, struct place place, const char *format, ...) {
    if (faults_are_full(faults))
        return;
    if (++faults->count > FAULT_LIMIT) {
        buffer_add_text(faults->text, "larder: there are more faults; mend these first\n");
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    add_line(faults->text, place, format, arguments);
    va_end(arguments);
}

void warnings_add(struct warnings *warnings, struct place place, const char *format, ...) {
    if (warnings->count > WARNING_LIMIT)
        return;
    if (++warnings->count > WARNING_LIMIT) {
        buffer_add_text(&warnings->text, "there is more, which is not shown\n");
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    add_line(&warnings->text, place, format, arguments);
    va_end(arguments);
}

const char *faults_quote(struct span text, char quotation[QUOTATION_SIZE]) {
    char *end = quotation;
    *end++ = '"';
    while (text.length && end < quotation + QUOTATION_SIZE - sizeof "\\xNN...\"") {
        size_t length = printable_length(text);
        if (length)
            span_place(span_first(text, length), &end);
        else
            end += snprintf(end, sizeof "\\xNN", "\\x%02x", (unsigned char)text.data[0]);
        text = span_skip(text, length ? length : 1);
    }
    snprintf(end, sizeof "...\"", text.length ? "...\"" : "\"");
    return quotation;
}
