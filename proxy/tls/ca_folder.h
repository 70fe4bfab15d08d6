/* The folder with the CA's ca.pem and ca.key. These block, and any thread or process may call them
 * at once. A false result has added a line to `errors`. */
#ifndef PROXY_TLS_CA_FOLDER_H
#define PROXY_TLS_CA_FOLDER_H

#include "core/buffer.h"
#include "proxy/tls/certificate.h"

/* A zeroed one holds nothing. */
struct ca {
    struct signer signer;
    STACK_OF(X509) * chain; /* all of ca.pem: the signer's certificate, then any above it */
};

/* Whether it has either file. */
bool ca_folder_is_used(const char *folder);
/* Makes the folder and a CA in it, unless it is used. */
bool ca_folder_provide(const char *folder, struct buffer *errors);

/* Reads the CA and checks that it can sign. ca_free is due either way. */
bool ca_folder_read(const char *folder, struct ca *ca, struct buffer *errors);
/* The same for `chain` alone, which needs no right to the key. */
bool ca_folder_read_chain(const char *folder, struct ca *ca, struct buffer *errors);
void ca_free(struct ca *ca);

/* Adds the certificate that clients must trust, the last of the chain, in PEM form. */
void ca_write_anchor(const struct ca *ca, struct buffer *out);

#endif
