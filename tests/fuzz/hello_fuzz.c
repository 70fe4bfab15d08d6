/* The first bytes from a client whose TLS is to be intercepted. They get the same verdict however
 * they are split, and until the hello is taken up, nothing is sent and no byte is lost.
 *
 * Input: a byte that sizes the pieces, then what the client sends. */
#include <unistd.h>

#include "proxy/tls/accept.h"
#include "proxy/tls/authority.h"
#include "proxy/tls/ca_folder.h"
#include "tests/fuzz/fuzz.h"

static struct reactor reactor;
static struct tls_authority *authority;

static void stop(void) {
    tls_authority_free(authority);
    reactor_free(&reactor);
}

static void start(void) {
    char folder[] = "/tmp/larder-fuzz-XXXXXX";
    struct buffer text = {0};
    REQUIRE(mkdtemp(folder) && ca_folder_provide(folder, &text));
    authority = tls_authority_new(folder, &text);
    REQUIRE(authority && reactor_init(&reactor));
    tls_accept_prepare(authority);
    fuzz_remove_folder(folder);
    atexit(stop);
}

static void require_nothing_lost(struct tls_accept *handshake, struct span sent) {
    struct buffer input = {0};
    tls_accept_withdraw(handshake, &input);
    char room[4 * KIB];
    for (ssize_t count; (count = read(handshake->sock->fd, room, sizeof room)) > 0;)
        buffer_add(&input, (struct span){room, (size_t)count});
    REQUIRE(span_equal(buffer_span(&input), sent));
    buffer_free(&input);
}

/* The first piece came with the CONNECT, and the others come through the socket. */
static enum tls_accept_state judge(struct span bytes, size_t piece) {
    int ends[2];
    struct sock sock;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(sock_open(&sock, &reactor, ends[0], NULL));
    struct tls_accept handshake = {.sock = &sock, .authority = authority, .host = "origin.test"};
    struct buffer input = {0};
    buffer_add(&input, span_first(bytes, piece));
    size_t sent = buffer_length(&input);
    REQUIRE(tls_accept_begin(&handshake, &input));

    enum tls_accept_state state;
    while ((state = tls_accept_advance(&handshake)) == TLS_ACCEPT_WAITS && sent < bytes.length) {
        struct span next = span_first(span_skip(bytes, sent), piece);
        REQUIRE(write(ends[1], next.data, next.length) == (ssize_t)next.length);
        sent += next.length;
        sock.readable = true;
    }
    REQUIRE(state != TLS_ACCEPT_DONE && (state == TLS_ACCEPT_SILENT) == !bytes.length);
    if (state == TLS_ACCEPT_NEEDS_LEAF)
        REQUIRE(bytes.data[0] == SSL3_RT_HANDSHAKE || bytes.data[0] & 0x80);
    if (state == TLS_ACCEPT_FOREIGN || state == TLS_ACCEPT_WAITS || state == TLS_ACCEPT_SILENT) {
        require_nothing_lost(&handshake, span_first(bytes, sent));
        REQUIRE(read(ends[1], &(char){0}, 1) < 0);
    }
    sock_close(&sock);
    close(ends[1]);
    return state;
}

FUZZ_TARGET(input) {
    if (!authority)
        start();
    size_t piece = 1 + fuzz_take_byte(&input) + input.length / 32;
    enum tls_accept_state whole = judge(input, SIZE_MAX), split = judge(input, piece);
    /* A first byte that is no handshake's is judged at once, before OpenSSL has seen enough. */
    REQUIRE(whole == split || (input.data[0] != SSL3_RT_HANDSHAKE && split == TLS_ACCEPT_FOREIGN));
}
