/* Certificates and keys in PEM files. These block, on any thread. Each gives NULL after adding a
 * line to `errors` that names the file and what is wrong. */
#ifndef PROXY_TLS_PEM_H
#define PROXY_TLS_PEM_H

#include <openssl/x509.h>

#include "core/buffer.h"

/* At least one, in the file's order. */
STACK_OF(X509) * pem_read_certificates(const char *path, struct buffer *errors);
EVP_PKEY *pem_read_key(const char *path, struct buffer *errors);

/* Adds the certificate to `out`, or makes that fail. */
void pem_write_certificate(struct buffer *out, const X509 *certificate);

#endif
