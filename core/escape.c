#include "core/escape.h"

static const char hex_digits[] = "0123456789ABCDEF";

void escape_html(struct buffer *out, struct span text) {
    for (size_t i = 0; i < text.length; i++) {
        if (span_has(SPAN("<>&\"'"), text.data[i]))
            buffer_printf(out, "&#%d;", text.data[i]);
        else
            buffer_add_byte(out, text.data[i]);
    }
}

/* Logs escape these three, so the quick scan looks for them too. */
static bool is_often_special(uint8_t byte) {
    return byte <= ' ' || byte > '~' || byte == '"' || byte == '\\';
}

static bool is_special(char c, struct span also) {
    bool special = c < ' ' || c > '~';
    for (size_t i = 0; i < also.length; i++)
        special |= c == also.data[i];
    return special;
}

/* True only if nothing in it needs an escape, and nearly always then. */
static bool is_clearly_plain(struct span text, struct span also) {
    for (size_t i = 0; i < also.length; i++)
        if (!is_often_special((uint8_t)also.data[i]) && span_has(text, also.data[i]))
            return false;
    return !span_any(text, is_often_special);
}

void escape_percent(struct buffer *out, struct span text, struct span also) {
    size_t plain = 0;
    for (size_t i = is_clearly_plain(text, also) ? text.length : 0; i < text.length; i++) {
        if (!is_special(text.data[i], also))
            continue;
        uint8_t byte = (uint8_t)text.data[i];
        buffer_add(out, span_skip(span_first(text, i), plain));
        buffer_add(out,
                   (struct span){(char[]){'%', hex_digits[byte >> 4], hex_digits[byte & 15]}, 3});
        plain = i + 1;
    }
    buffer_add(out, span_skip(text, plain));
}

void escape_json(struct buffer *out, struct span text) {
    size_t plain = 0;
    for (size_t i = is_clearly_plain(text, SPAN("")) ? text.length : 0; i < text.length; i++) {
        if (text.data[i] != '"' && text.data[i] != '\\')
            continue;
        escape_percent(out, span_skip(span_first(text, i), plain), SPAN(""));
        buffer_add_byte(out, '\\');
        plain = i;
    }
    escape_percent(out, span_skip(text, plain), SPAN(""));
}

void escape_parameter(struct buffer *out, struct span text) {
    escape_percent(out, text, SPAN(" \"#%&+<=>?[\\]^`{|}"));
}

static int hex_value(char c) {
    if (ascii_is_digit(c))
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

void unescape_percent(struct buffer *out, struct span text) {
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (c == '%' && i + 2 < text.length && hex_value(text.data[i + 1]) >= 0 &&
            hex_value(text.data[i + 2]) >= 0) {
            c = (char)(hex_value(text.data[i + 1]) * 16 + hex_value(text.data[i + 2]));
            i += 2;
        }
        buffer_add_byte(out, c);
    }
}
