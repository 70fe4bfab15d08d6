/* What goes into the certificates that Larder signs. Any thread but a reactor: signing is slow.
 * `now` is on the wall clock. Each gives NULL if OpenSSL fails. */
#ifndef PROXY_TLS_CERTIFICATE_H
#define PROXY_TLS_CERTIFICATE_H

#include <openssl/x509.h>

#include "core/macros.h"

#define CERTIFICATE_LEAF_LIFE (7 * DAY)
#define CERTIFICATE_BACKDATING HOUR /* for clients whose clocks are slow */

struct signer {
    X509 *certificate;
    EVP_PKEY *key;
};

EVP_PKEY *certificate_new_key(void);
/* A CA, signed by itself. */
X509 *certificate_new_root(EVP_PKEY *key, int64_t now);
/* For a server at `host`, a name or an address as struct url spells it. */
X509 *certificate_new_leaf(const struct signer *signer, EVP_PKEY *key, const char *host,
                           int64_t now);

#endif
