/* The first bytes from a client whose TLS is to be intercepted. They get the same verdict however
 * they are split, and until the hello is taken up, nothing is sent and no byte is lost.
 *
 * Input: a byte that sizes the pieces, then what the client sends. */
#include <unistd.h>

#include "proxy/tls/authority.h"
#include "proxy/tls/ca_folder.h"
#include "proxy/tls/hello.h"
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
    tls_hello_prepare(authority);
    fuzz_remove_folder(folder);
    atexit(stop);
}

static void require_nothing_lost(struct tls_hello *hello, struct span sent) {
    struct buffer input = {0};
    tls_hello_withdraw(hello, &input);
    char room[4 * KIB];
    for (ssize_t count; (count = read(hello->stream->fd, room, sizeof room)) > 0;)
        buffer_add(&input, (struct span){room, (size_t)count});
    REQUIRE(span_equal(buffer_span(&input), sent));
    buffer_free(&input);
}

/* The first piece came with the CONNECT, and the others come through the socket. */
static enum tls_hello_news judge(struct span bytes, size_t piece) {
    int ends[2];
    struct stream stream;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    REQUIRE(stream_open(&stream, &reactor, ends[0], NULL));
    struct tls_hello hello = {.stream = &stream, .authority = authority, .host = "origin.test"};
    struct buffer input = {0};
    buffer_add(&input, span_first(bytes, piece));
    size_t sent = buffer_length(&input);
    REQUIRE(tls_hello_begin(&hello, &input));

    enum tls_hello_news news;
    while ((news = tls_hello_advance(&hello)) == TLS_HELLO_WAITS && sent < bytes.length) {
        struct span next = span_first(span_skip(bytes, sent), piece);
        REQUIRE(write(ends[1], next.data, next.length) == (ssize_t)next.length);
        sent += next.length;
        stream.readable = true;
    }
    REQUIRE(news != TLS_HELLO_DONE && (news == TLS_HELLO_SILENT) == !bytes.length);
    if (news == TLS_HELLO_NEEDS_LEAF)
        REQUIRE(bytes.data[0] == SSL3_RT_HANDSHAKE || bytes.data[0] & 0x80);
    if (news == TLS_HELLO_FOREIGN || news == TLS_HELLO_WAITS || news == TLS_HELLO_SILENT) {
        require_nothing_lost(&hello, span_first(bytes, sent));
        REQUIRE(read(ends[1], &(char){0}, 1) < 0);
    }
    stream_close(&stream);
    close(ends[1]);
    return news;
}

FUZZ_TARGET(input) {
    if (!authority)
        start();
    size_t piece = 1 + fuzz_take_byte(&input) + input.length / 32;
    enum tls_hello_news whole = judge(input, SIZE_MAX), split = judge(input, piece);
    /* A first byte that is no handshake's is judged at once, before OpenSSL has seen enough. */
    REQUIRE(whole == split || (input.data[0] != SSL3_RT_HANDSHAKE && split == TLS_HELLO_FOREIGN));
}
