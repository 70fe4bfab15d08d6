#include "http/value.h"

bool http_is_token_char(char c) {
    return ascii_is_letter(c) || ascii_is_digit(c) || span_has(SPAN("!#$%&'*+-.^_`|~"), c);
}

bool http_is_token(struct span text) {
    for (size_t i = 0; i < text.length; i++)
        if (!http_is_token_char(text.data[i]))
            return false;
    return text.length > 0;
}

static bool next_member(struct span *list, struct span *member, bool backslash_escapes) {
    while (list->length) {
        struct span rest = *list, plain = span_cut(&rest, ',');
        size_t end = span_has(plain, '"') ? 0 : plain.length;
        for (bool quoted = false; end < list->length && (quoted || list->data[end] != ','); end++) {
            if (list->data[end] == '"')
                quoted = !quoted;
            else if (quoted && backslash_escapes && list->data[end] == '\\')
                end++;
        }
        *member = span_trim(span_first(*list, end));
        *list = span_skip(*list, end + 1);
        if (member->length)
            return true;
    }
    return false;
}

bool http_list_next(struct span *list, struct span *member) {
    return next_member(list, member, true);
}

bool http_etag_next(struct span *list, struct span *etag) {
    return next_member(list, etag, false);
}

struct span http_unquote(struct span text) {
    if (text.length >= 2 && text.data[0] == '"' && text.data[text.length - 1] == '"')
        return (struct span){text.data + 1, text.length - 2};
    return text;
}

struct span http_without_parameters(struct span value) {
    return span_trim(span_cut(&value, ';'));
}

bool http_etag_is_weak(struct span etag) {
    return span_starts_with(etag, SPAN("W/"));
}

static struct span opaque_tag(struct span etag) {
    return span_skip(etag, http_etag_is_weak(etag) ? 2 : 0);
}

bool http_etag_weak_match(struct span a, struct span b) {
    return a.length && span_equal(opaque_tag(a), opaque_tag(b));
}

bool http_etag_strong_match(struct span a, struct span b) {
    return a.length && !http_etag_is_weak(a) && span_equal(a, b);
}
