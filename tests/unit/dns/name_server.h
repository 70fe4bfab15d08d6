/* A DNS server on loopback that runs on the test's own reactor. The first label of a name says how
 * it answers; any other name has one address of each family, with a TTL of 300 s.
 *
 *   missing  NXDOMAIN             broken    SERVFAIL              silent  nothing
 *   v4only   an empty AAAA answer v6silent  nothing to AAAA       lossy   nothing the first time
 *   alias    a CNAME of 7 s first dangling  a CNAME and no more   many    20 addresses
 */
#ifndef TESTS_UNIT_DNS_NAME_SERVER_H
#define TESTS_UNIT_DNS_NAME_SERVER_H

#include <arpa/nameser.h>
#include <unistd.h>

#include "core/address.h"
#include "core/buffer.h"
#include "core/reactor.h"
#include "tests/unit/test.h"

struct name_server {
    struct address address;
    struct event event;
    uint8_t last_byte; /* of the addresses it gives: 192.0.2.N and 2001:db8::N */
    size_t questions;
    size_t port_changes; /* how often a question came from another port than the one before */
    uint16_t last_port;
    char last_name[NS_MAXCDNAME + 1];
};

static inline void add_record(struct buffer *reply, struct span owner, uint8_t type, uint16_t ttl,
                              struct span data) {
    uint8_t fields[] = {0, type, 0, ns_c_in, 0, 0, ttl >> 8, ttl & 0xff, 0, (uint8_t)data.length};
    buffer_add(reply, owner);
    buffer_add(reply, (struct span){(const char *)fields, sizeof fields});
    buffer_add(reply, data);
    reply->data[7]++; /* the count of answers */
}

static inline void add_address(struct buffer *reply, struct span owner, uint8_t type, int last) {
    uint8_t v4[4] = {192, 0, 2, (uint8_t)last}, v6[16] = {0x20, 1, 0xd, 0xb8, [15] = (uint8_t)last};
    add_record(reply, owner, type, 300,
               type == ns_t_a ? (struct span){(const char *)v4, sizeof v4}
                              : (struct span){(const char *)v6, sizeof v6});
}

/* Turns the question in `reply` into its answer. False if there is to be none. */
static inline bool answer(const struct name_server *server, struct buffer *reply, uint8_t type) {
    struct span name = span_of(server->last_name), label = span_cut(&name, '.');
    struct span asked = SPAN("\xc0\x0c"), target = SPAN("\6target\4test\0");
    reply->data[2] = (char)0x81;
    reply->data[3] = (char)0x80;
    if (span_equal(label, SPAN("missing"))) {
        reply->data[3] |= ns_r_nxdomain;
    } else if (span_equal(label, SPAN("broken"))) {
        reply->data[3] |= ns_r_servfail;
    } else if (span_equal(label, SPAN("alias")) || span_equal(label, SPAN("dangling"))) {
        add_record(reply, asked, ns_t_cname, 7, target);
        if (span_equal(label, SPAN("alias")))
            add_address(reply, target, type, server->last_byte);
    } else if (span_equal(label, SPAN("many"))) {
        for (int i = 1; i <= 20; i++)
            add_address(reply, asked, type, i);
    } else if (type == ns_t_a || !span_equal(label, SPAN("v4only"))) {
        add_address(reply, asked, type, server->last_byte);
    }
    return !span_equal(label, SPAN("silent")) &&
           !(span_equal(label, SPAN("v6silent")) && type == ns_t_aaaa) &&
           !(span_equal(label, SPAN("lossy")) && server->questions == 1);
}

static inline void on_question(evutil_socket_t fd, short what, void *argument) {
    (void)what;
    struct name_server *server = argument;
    char packet[NS_PACKETSZ], *name = server->last_name;
    struct sockaddr_storage from = {0};
    socklen_t from_length = sizeof from;
    assert_true(recvfrom(fd, packet, sizeof packet, 0, (void *)&from, &from_length) > NS_HFIXEDSZ);
    size_t at = NS_HFIXEDSZ;
    for (; packet[at]; at += 1 + (size_t)packet[at]) {
        span_place((struct span){packet + at + 1, (size_t)packet[at]}, &name);
        *name++ = '.';
    }
    name[-1] = '\0';
    uint16_t port = address_from_socket((void *)&from).port;
    server->port_changes += server->questions++ && port != server->last_port;
    server->last_port = port;

    struct buffer reply = {0};
    buffer_add(&reply, (struct span){packet, at + 1 + NS_QFIXEDSZ});
    if (answer(server, &reply, (uint8_t)packet[at + 2]))
        sendto(fd, reply.data, buffer_length(&reply), 0, (void *)&from, from_length);
    buffer_free(&reply);
}

static inline void name_server_start(struct name_server *server, struct reactor *reactor,
                                     uint8_t last_byte) {
    *server = (struct name_server){.last_byte = last_byte};
    struct sockaddr_storage bound;
    assert_true(address_parse(SPAN("127.0.0.1"), &server->address));
    socklen_t length = address_to_socket(&server->address, &bound);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(bind(fd, (void *)&bound, length), 0);
    assert_int_equal(getsockname(fd, (void *)&bound, &length), 0);
    server->address = address_from_socket((void *)&bound);
    event_assign(&server->event, reactor->base, fd, EV_READ | EV_PERSIST, on_question, server);
    assert_int_equal(event_add(&server->event, NULL), 0);
}

static inline void name_server_stop(struct name_server *server) {
    event_del(&server->event);
    close(event_get_fd(&server->event));
}

#endif
