/* The server's side of a handshake, which pauses at the ClientHello. Until a leaf is asked for,
 * nothing has been sent and no byte is lost, so the connection can still become a tunnel. For the
 * stream's reactor. */
#ifndef PROXY_TLS_HELLO_H
#define PROXY_TLS_HELLO_H

#include <openssl/types.h>

#include "core/buffer.h"
#include "core/stream.h"
#include "proxy/wire/failure.h"

struct tls_authority;

enum tls_hello_news {
    TLS_HELLO_SILENT, /* not a byte has come */
    TLS_HELLO_WAITS,
    TLS_HELLO_FOREIGN, /* not TLS, not for HTTP/1.1, or for a name behind an address: withdraw */
    TLS_HELLO_NEEDS_LEAF,
    TLS_HELLO_MISNAMED, /* its server name is not the host; the client has been told */
    TLS_HELLO_FAILED,
    TLS_HELLO_DONE,
};

struct tls_hello {
    struct stream *stream;
    const struct tls_authority *authority;
    const char *host; /* as struct url spells it */
    X509 *leaf;       /* the caller's, which sets it after TLS_HELLO_NEEDS_LEAF */
    enum tls_hello_news news;
};

/* Once for each authority, before any thread uses it. */
void tls_hello_prepare(const struct tls_authority *authority);

/* For one with its first three fields set. It takes over `input`, which has been read from the
 * stream. False if memory ran out. */
bool tls_hello_begin(struct tls_hello *hello, struct buffer *input);
enum tls_hello_news tls_hello_advance(struct tls_hello *hello);
/* Unless a leaf has been asked for: makes the stream plain again, and puts all it has read in
 * `input`. */
void tls_hello_withdraw(struct tls_hello *hello, struct buffer *input);
/* After TLS_HELLO_FAILED. */
void tls_hello_explain(const struct tls_hello *hello, struct failure *failure);

#endif
