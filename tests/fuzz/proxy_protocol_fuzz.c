/* The header of the PROXY protocol. A verdict never changes as more bytes come, it comes within the
 * limit, and a client that is written out in version 1 reads back the same.
 *
 * Input: the first bytes of a connection. */
#include "proxy/framing/proxy_protocol.h"
#include "tests/fuzz/fuzz.h"

static enum proxy_protocol_verdict parse_copy(struct span bytes, struct proxy_header *header) {
    char *copy = fuzz_copy(bytes);
    enum proxy_protocol_verdict verdict =
        proxy_protocol_parse((struct span){copy, bytes.length}, header);
    free(copy);
    return verdict;
}

static void require_same(const struct address *a, const struct address *b) {
    REQUIRE(address_same_host(a, b) && a->port == b->port);
}

static void require_round_trip(const struct address *client) {
    char text[ADDRESS_TEXT_SIZE];
    struct buffer line = {0};
    struct proxy_header again;
    address_format(client, text);
    buffer_printf(&line, "PROXY TCP%d %s %s %d 1\r\n", client->family, text, text, client->port);
    REQUIRE(parse_copy(buffer_span(&line), &again) == PROXY_PROTOCOL_PARSED);
    require_same(client, &again.client);
    buffer_free(&line);
}

FUZZ_TARGET(input) {
    struct proxy_header whole, part;
    enum proxy_protocol_verdict verdict = parse_copy(input, &whole);
    REQUIRE(verdict != PROXY_PROTOCOL_INCOMPLETE || input.length < PROXY_PROTOCOL_LIMIT);
    for (size_t length = 0; length < input.length; length += 1 + length / 128) {
        enum proxy_protocol_verdict early = parse_copy(span_first(input, length), &part);
        if (verdict == PROXY_PROTOCOL_PARSED)
            REQUIRE(early ==
                    (length < whole.length ? PROXY_PROTOCOL_INCOMPLETE : PROXY_PROTOCOL_PARSED));
        else
            REQUIRE(early == PROXY_PROTOCOL_INCOMPLETE || early == verdict);
        if (early == PROXY_PROTOCOL_PARSED)
            require_same(&part.client, &whole.client);
    }
    if (verdict != PROXY_PROTOCOL_PARSED)
        return;
    REQUIRE(whole.length <= MIN(input.length, PROXY_PROTOCOL_LIMIT));
    if (whole.client.family)
        require_round_trip(&whole.client);
}
