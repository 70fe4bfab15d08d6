#include "core/address.h"

#include <arpa/inet.h>
#include <linux/netfilter_ipv4.h>
#include <stdio.h>

static struct address from_v4(const void *bytes, uint16_t port) {
    struct address address = {.port = port, .family = ADDRESS_V4};
    memcpy(address.bytes, bytes, 4);
    return address;
}

static struct address from_v6(const struct in6_addr *ip, uint16_t port) {
    if (IN6_IS_ADDR_V4MAPPED(ip))
        return from_v4(ip->s6_addr + 12, port);
    struct address address = {.port = port, .family = ADDRESS_V6};
    memcpy(address.bytes, ip, sizeof *ip);
    return address;
}

bool address_parse(struct span text, struct address *address) {
    char terminated[INET6_ADDRSTRLEN] = {0};
    if (!text.length || text.length >= sizeof terminated || span_has(text, '\0'))
        return false;
    memcpy(terminated, text.data, text.length);
    struct in6_addr ip;
    if (inet_pton(AF_INET, terminated, &ip) == 1)
        *address = from_v4(&ip, 0);
    else if (inet_pton(AF_INET6, terminated, &ip) == 1)
        *address = from_v6(&ip, 0);
    else
        return false;
    return true;
}

bool address_parse_with_port(struct span text, int default_port, struct address *address) {
    struct span after = {0};
    if (span_starts_with(text, SPAN("["))) {
        after = span_skip(text, 1);
        if (!span_has(after, ']') || !address_parse(span_cut(&after, ']'), address))
            return false;
    } else if (!address_parse(text, address)) {
        struct span rest = text, host = span_cut(&rest, ':');
        if (!address_parse(host, address))
            return false;
        after = span_skip(text, host.length);
    }
    if (!after.length) {
        address->port = (uint16_t)default_port;
        return default_port >= 0;
    }
    uint64_t port;
    if (after.data[0] != ':' || !span_to_number(span_skip(after, 1), &port) || port > UINT16_MAX)
        return false;
    address->port = (uint16_t)port;
    return true;
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
    if (address->family == ADDRESS_NONE)
        return memcpy(text, "-", 2);
    int family = address->family == ADDRESS_V4 ? AF_INET : AF_INET6;
    return inet_ntop(family, address->bytes, text, INET6_ADDRSTRLEN);
}

const char *address_format_with_port(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
    char host[ADDRESS_TEXT_SIZE];
    snprintf(text, ADDRESS_TEXT_SIZE, address->family == ADDRESS_V6 ? "[%.45s]:%u" : "%.45s:%u",
             address_format(address, host), address->port);
    return text;
}

struct address address_from_socket(const struct sockaddr *socket_address) {
    if (socket_address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)socket_address;
        return from_v4(&v4->sin_addr, ntohs(v4->sin_port));
    }
    if (socket_address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const void *)socket_address;
        return from_v6(&v6->sin6_addr, ntohs(v6->sin6_port));
    }
    return (struct address){0};
}

struct address address_of_socket(int fd) {
    struct sockaddr_storage name = {0};
    getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name});
    return address_from_socket((struct sockaddr *)&name);
}

struct address address_before_redirection(int fd, const struct address *local) {
    struct sockaddr_storage name = {0};
    /* IP6T_SO_ORIGINAL_DST has the same number. */
    getsockopt(fd, local->family == ADDRESS_V6 ? SOL_IPV6 : SOL_IP, SO_ORIGINAL_DST, &name,
               &(socklen_t){sizeof name});
    return address_from_socket((struct sockaddr *)&name);
}

socklen_t address_to_socket(const struct address *address,
                            struct sockaddr_storage *socket_address) {
    if (address->family == ADDRESS_V4) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&v4.sin_addr, address->bytes, sizeof v4.sin_addr);
        memcpy(socket_address, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    memcpy(socket_address, &v6, sizeof v6);
    return sizeof v6;
}

bool address_same_host(const struct address *a, const struct address *b) {
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_is_loopback(const struct address *address) {
    if (address->family == ADDRESS_V4)
        return address->bytes[0] == 127;
    return memcmp(address->bytes, &in6addr_loopback, sizeof address->bytes) == 0;
}

bool address_is_unspecified(const struct address *address) {
    return address->family != ADDRESS_NONE &&
           memcmp(address->bytes, &in6addr_any, sizeof address->bytes) == 0;
}
