/* URLs, authorities, references and escapes. A URL has one spelling, which parses to itself, and
 * its parts agree with its text.
 *
 * Input: a URL or an authority, a newline, and a reference to take relative to it. */
#include "core/escape.h"
#include "http/url.h"
#include "tests/fuzz/fuzz.h"

static void require_same(const struct url *a, const struct url *b) {
    REQUIRE(span_equal(a->text, b->text) && span_equal(a->authority, b->authority));
    REQUIRE(span_equal(a->host, b->host) && span_equal(a->path, b->path));
    REQUIRE(a->port == b->port && a->secure == b->secure);
    REQUIRE(address_same_host(&a->address, &b->address));
}

/* Rules match the host as text, so an address must have no second spelling. */
static void require_plain_host(const struct url *url) {
    REQUIRE(url->host.length && url->port);
    for (size_t i = 0; i < url->host.length; i++) {
        char c = url->host.data[i];
        REQUIRE((c >= 'a' && c <= 'z') || ascii_is_digit(c) || span_has(SPAN("-_.:"), c));
    }
    struct address address;
    char text[ADDRESS_TEXT_SIZE];
    REQUIRE(address_parse(url->host, &address) == (url->address.family != ADDRESS_NONE));
    if (url->address.family)
        REQUIRE(span_equal(url->host, span_of(address_format(&url->address, text))));
}

static void require_settled(const struct url *url) {
    require_plain_host(url);
    REQUIRE(span_starts_with(url->path, SPAN("/")) && span_ends_with(url->text, url->path));
    REQUIRE(span_ends_with(url_origin(url), url->authority) && !span_has(url_origin(url), '@'));
    REQUIRE(span_equal(url_host_in(url->text), url->host));
    struct buffer storage = {0};
    struct url again;
    REQUIRE(!url_parse(url->text, &storage, &again));
    struct url moved = url_over(url, again.text);
    require_same(&moved, &again);
    buffer_free(&storage);
}

static void try_reference(const struct url *base, struct span reference) {
    struct buffer storage = {0};
    struct url url;
    if (!url_resolve(base, reference, &storage, &url)) {
        require_settled(&url);
        if (!span_has(reference, ':') && !span_starts_with(reference, SPAN("//")))
            REQUIRE(span_equal(url_origin(&url), url_origin(base)));
    }
    buffer_free(&storage);
}

/* The URL before makes no difference, though it is in the same storage. */
static void try_after(struct span text, struct span following) {
    struct buffer storage = {0}, other_storage = {0};
    struct url last, url, alone;
    if (!url_parse(text, &storage, &last)) {
        const char *problem = url_parse(following, &other_storage, &alone);
        REQUIRE(url_parse_next(following, &last, &storage, &url) == problem);
        if (!problem) {
            require_same(&url, &alone);
            REQUIRE(url.had_userinfo == alone.had_userinfo);
        }
    }
    buffer_free(&storage);
    buffer_free(&other_storage);
}

static void try_url(struct span text, struct span reference) {
    struct buffer storage = {0};
    struct url url;
    if (!url_parse(text, &storage, &url)) {
        require_settled(&url);
        REQUIRE(span_ends_with(text, span_skip(url.path, 1)));
        try_reference(&url, reference);
    }
    buffer_free(&storage);
}

static void try_authority(struct span text) {
    struct url_room room;
    struct buffer storage = {0};
    struct url url, again;
    if (!url_parse_host(text, 443, &room, &url)) {
        require_plain_host(&url);
        REQUIRE(!url_parse_authority(url.text, 0, &storage, &again));
        require_same(&url, &again);
    }
    buffer_free(&storage);

    struct address address, read_back;
    char written[ADDRESS_TEXT_SIZE];
    if (address_parse_with_port(text, 80, &address)) {
        address_format_with_port(&address, written);
        REQUIRE(address_parse_with_port(span_of(written), -1, &read_back));
        REQUIRE(address_same_host(&address, &read_back) && address.port == read_back.port);
    }
}

static void try_escapes(struct span text) {
    struct buffer escaped = {0}, restored = {0};
    escape_percent(&escaped, text, SPAN("%\""));
    REQUIRE(!fuzz_has_any(buffer_span(&escaped), SPAN("\"\r\n\0\x1b\x7f\xff")));
    unescape_percent(&restored, buffer_span(&escaped));
    REQUIRE(span_equal(buffer_span(&restored), text));

    buffer_clear(&restored);
    unescape_percent(&restored, text);
    REQUIRE(buffer_length(&restored) <= text.length);

    buffer_clear(&escaped);
    escape_html(&escaped, text);
    REQUIRE(!fuzz_has_any(buffer_span(&escaped), SPAN("<>\"'")));
    buffer_free(&escaped);
    buffer_free(&restored);
}

FUZZ_TARGET(input) {
    struct span text = span_cut(&input, '\n');
    char *copy = fuzz_copy(text);
    text.data = copy;
    try_url(text, input);
    try_after(text, input);
    try_after(text, text);
    try_authority(text);
    try_escapes(text);
    free(copy);
}
