/* An IP address and port, in one form whatever the spelling: IPv4-mapped IPv6 becomes IPv4. */
#ifndef CORE_ADDRESS_H
#define CORE_ADDRESS_H

#include <sys/socket.h>

#include "core/span.h"

/* Fits "[", the longest IPv6 address, "]:65535" and a NUL. */
#define ADDRESS_TEXT_SIZE 56

enum { ADDRESS_NONE = 0, ADDRESS_V4 = 4, ADDRESS_V6 = 6 };

struct address {
    uint8_t bytes[16]; /* network order; IPv4 uses the first four, and the rest are zero */
    uint16_t port;
    uint8_t family;
};

/* Reads IPv6 without brackets, or IPv4 as four decimal numbers. The port is 0. */
bool address_parse(struct span text, struct address *address);
/* Reads "1.2.3.4:80" or "[::1]:80", or an address alone, which gets `default_port`. With a
 * negative default the port is required. */
bool address_parse_with_port(struct span text, int default_port, struct address *address);

/* These write into `text` and return it. An address of no family is "-". */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
const char *address_format_with_port(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

/* An address of no family unless `socket_address` is IPv4 or IPv6. */
struct address address_from_socket(const struct sockaddr *socket_address);
/* The local end of a socket, or an address of no family. */
struct address address_of_socket(int fd);
/* Where the peer of an accepted socket connected to before any firewall changed that, or an address
 * of no family if the kernel does not track it. */
struct address address_before_redirection(int fd, const struct address *local);
socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *socket_address);

/* Compares without the ports. */
bool address_same_host(const struct address *a, const struct address *b);
/* The bytes that one machine cannot choose: all of an IPv4 address, and the /64 of an IPv6 one. */
static inline struct span address_host_prefix(const struct address *address) {
    return (struct span){(const char *)address->bytes, address->family == ADDRESS_V6 ? 8 : 4};
}

bool address_is_loopback(const struct address *address);
bool address_is_unspecified(const struct address *address);

#endif
