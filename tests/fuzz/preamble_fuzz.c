/* The header of the PROXY protocol. A verdict never changes as more bytes come, it comes within the
 * limit, and a client that is written out in version 1 reads back the same.
 *
 * Input: the first bytes of a connection. */
#include "proxy/wire/preamble.h"
#include "tests/fuzz/fuzz.h"

static enum preamble_verdict parse_copy(struct span bytes, struct preamble *preamble) {
    char *copy = fuzz_copy(bytes);
    enum preamble_verdict verdict = preamble_parse((struct span){copy, bytes.length}, preamble);
    free(copy);
    return verdict;
}

static void require_same(const struct address *a, const struct address *b) {
    REQUIRE(address_same_host(a, b) && a->port == b->port);
}

static void require_round_trip(const struct address *client) {
    char text[ADDRESS_TEXT_SIZE];
    struct buffer line = {0};
    struct preamble again;
    address_format(client, text);
    buffer_printf(&line, "PROXY TCP%d %s %s %d 1\r\n", client->family, text, text, client->port);
    REQUIRE(parse_copy(buffer_span(&line), &again) == PREAMBLE_PARSED);
    require_same(client, &again.client);
    buffer_free(&line);
}

FUZZ_TARGET(input) {
    struct preamble whole, part;
    enum preamble_verdict verdict = parse_copy(input, &whole);
    REQUIRE(verdict != PREAMBLE_INCOMPLETE || input.length < PREAMBLE_LIMIT);
    for (size_t length = 0; length < input.length; length += 1 + length / 128) {
        enum preamble_verdict early = parse_copy(span_first(input, length), &part);
        if (verdict == PREAMBLE_PARSED)
            REQUIRE(early == (length < whole.length ? PREAMBLE_INCOMPLETE : PREAMBLE_PARSED));
        else
            REQUIRE(early == PREAMBLE_INCOMPLETE || early == verdict);
        if (early == PREAMBLE_PARSED)
            require_same(&part.client, &whole.client);
    }
    if (verdict != PREAMBLE_PARSED)
        return;
    REQUIRE(whole.length <= MIN(input.length, PREAMBLE_LIMIT));
    if (whole.client.family)
        require_round_trip(&whole.client);
}
