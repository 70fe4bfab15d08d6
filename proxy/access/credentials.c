#include "proxy/access/credentials.h"

#include <openssl/evp.h>

bool credentials_parse(struct span value, struct credentials *credentials) {
    struct span scheme = span_cut(&value, ' '), encoded = span_trim(value);
    char *text = credentials->text;
    if (!span_equal_nocase(scheme, SPAN("Basic")) || !encoded.length ||
        encoded.length / 4 * 3 >= sizeof credentials->text)
        return false;
    int length =
        EVP_DecodeBlock((uint8_t *)text, (const uint8_t *)encoded.data, (int)encoded.length);
    length -= span_ends_with(encoded, SPAN("=")) + span_ends_with(encoded, SPAN("=="));
    if (length <= 0)
        return false;
    text[length] = '\0';
    credentials->length = (size_t)length;
    credentials->name_length = strcspn(text, ":");
    return strlen(text) == credentials->length && text[credentials->name_length] == ':';
}
