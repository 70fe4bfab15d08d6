#include "proxy/framing/proxy_protocol.h"

#include <netinet/in.h>

#include "core/macros.h"

#define TEXT_SIGNATURE SPAN("PROXY ")
#define TEXT_LIMIT 107
#define BINARY_SIGNATURE SPAN("\r\n\r\n\0\r\nQUIT\n")
#define BINARY_FIXED_SIZE 16

/* The version and the command, and then the family and the transport, share a byte. */
enum { COMMAND_LOCAL = 0x20, COMMAND_PROXY = 0x21 };
enum { UNSPECIFIED = 0x00, TCP_OVER_IPV4 = 0x11, TCP_OVER_IPV6 = 0x21, UNIX_STREAM = 0x31 };

static bool may_begin_with(struct span input, struct span signature) {
    return span_starts_with(signature, span_first(input, signature.length));
}

static bool read_address(struct span text, bool is_ipv6, struct address *address) {
    return span_has(text, ':') == is_ipv6 && address_parse(text, address);
}

static bool read_port(struct span text, uint16_t *port) {
    uint64_t number;
    if (!span_to_number(text, &number) || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

static bool read_words(struct span line, struct address *client) {
    struct span protocol = span_cut(&line, ' ');
    if (span_equal(protocol, SPAN("UNKNOWN")))
        return true;
    bool is_ipv6 = span_equal(protocol, SPAN("TCP6"));
    struct address server;
    return (is_ipv6 || span_equal(protocol, SPAN("TCP4"))) &&
           read_address(span_cut(&line, ' '), is_ipv6, client) &&
           read_address(span_cut(&line, ' '), is_ipv6, &server) &&
           read_port(span_cut(&line, ' '), &client->port) && read_port(line, &server.port);
}

static enum proxy_protocol_verdict parse_text(struct span input, struct proxy_header *header) {
    const char *end = memchr(input.data, '\n', MIN(input.length, TEXT_LIMIT));
    if (!end)
        return input.length < TEXT_LIMIT ? PROXY_PROTOCOL_INCOMPLETE : PROXY_PROTOCOL_INVALID;
    header->length = (size_t)(end - input.data) + 1;
    struct span line = span_skip(span_first(input, header->length - 2), TEXT_SIGNATURE.length);
    return end[-1] == '\r' && read_words(line, &header->client) ? PROXY_PROTOCOL_PARSED
                                                                : PROXY_PROTOCOL_INVALID;
}

/* The block has both addresses, then both ports, then extensions, which are of no use here. */
static bool read_block(uint8_t protocol, struct span block, struct address *client) {
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    if (protocol == TCP_OVER_IPV4 && block.length >= 12) {
        memcpy(&four.sin_addr, block.data, 4);
        memcpy(&four.sin_port, block.data + 8, 2);
        *client = address_from_socket((struct sockaddr *)&four);
    } else if (protocol == TCP_OVER_IPV6 && block.length >= 36) {
        memcpy(&six.sin6_addr, block.data, 16);
        memcpy(&six.sin6_port, block.data + 32, 2);
        *client = address_from_socket((struct sockaddr *)&six);
    }
    return client->family || protocol == UNSPECIFIED || protocol == UNIX_STREAM;
}

static enum proxy_protocol_verdict parse_binary(struct span input, struct proxy_header *header) {
    if (input.length < BINARY_FIXED_SIZE)
        return PROXY_PROTOCOL_INCOMPLETE;
    const uint8_t *fields = (const uint8_t *)input.data + BINARY_SIGNATURE.length;
    uint8_t command = fields[0], protocol = fields[1];
    header->length = BINARY_FIXED_SIZE + ((size_t)fields[2] << 8 | fields[3]);
    if ((command != COMMAND_LOCAL && command != COMMAND_PROXY) ||
        header->length > PROXY_PROTOCOL_LIMIT)
        return PROXY_PROTOCOL_INVALID;
    if (input.length < header->length)
        return PROXY_PROTOCOL_INCOMPLETE;
    struct span block = span_skip(span_first(input, header->length), BINARY_FIXED_SIZE);
    return command == COMMAND_LOCAL || read_block(protocol, block, &header->client)
               ? PROXY_PROTOCOL_PARSED
               : PROXY_PROTOCOL_INVALID;
}

enum proxy_protocol_verdict proxy_protocol_parse(struct span input, struct proxy_header *header) {
    *header = (struct proxy_header){0};
    if (may_begin_with(input, BINARY_SIGNATURE))
        return parse_binary(input, header);
    return may_begin_with(input, TEXT_SIGNATURE) ? parse_text(input, header)
                                                 : PROXY_PROTOCOL_INVALID;
}
