/* The CA at work: it signs a leaf for each intercepted host, and keeps the recent ones. Any thread.
 * `host` is spelt as in struct url, and `now` is on the wall clock. */
#ifndef PROXY_TLS_AUTHORITY_H
#define PROXY_TLS_AUTHORITY_H

#include <openssl/ssl.h>

#include "core/buffer.h"

struct tls_authority;

/* Reads the CA in `folder`, and blocks. NULL after adding a line to `errors`. */
struct tls_authority *tls_authority_new(const char *folder, struct buffer *errors);
/* Accepts NULL. */
void tls_authority_free(struct tls_authority *authority);

/* The certificate that clients must trust, in PEM form. */
struct span tls_authority_anchor(const struct tls_authority *authority);
/* For the server's side of a session. Its tickets are good for as long as the authority lasts. */
SSL_CTX *tls_authority_context(const struct tls_authority *authority);

/* Both give a reference that the caller frees, or NULL. The first is quick, and finds only a leaf
 * with most of its life ahead. The second signs one if need be, so it is not for a reactor. */
X509 *tls_authority_find_leaf(struct tls_authority *authority, const char *host, int64_t now);
X509 *tls_authority_provide_leaf(struct tls_authority *authority, const char *host, int64_t now);
/* Has the server present the leaf. False if memory ran out. */
bool tls_authority_present(const struct tls_authority *authority, SSL *ssl, X509 *leaf);

#endif
