#include "proxy/tls/pem.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/text_file.h"

#define FILE_LIMIT (16 * MIB)

/* Line by line, for OpenSSL knows neither indentation nor a byte order mark in mid-file. */
static BIO *open_text(const char *path, struct buffer *errors) {
    struct text_file file;
    int error = text_file_read(&file, path, FILE_LIMIT);
    BIO *text = BIO_new(BIO_s_mem());
    if (!error && !text)
        error = ENOMEM;
    for (struct span line; !error && text_file_next_line(&file, &line);)
        if (line.length &&
            (BIO_write(text, line.data, (int)line.length) <= 0 || BIO_puts(text, "\n") <= 0))
            error = ENOMEM;
    text_file_free(&file);
    if (!error)
        return text;
    buffer_printf(errors, "%s: cannot be read: %s%s\n", path, text_file_problem(error),
                  error == EILSEQ ? "; it must be in PEM form" : "");
    BIO_free(text);
    return NULL;
}

STACK_OF(X509) * pem_read_certificates(const char *path, struct buffer *errors) {
    BIO *text = open_text(path, errors);
    if (!text)
        return NULL;
    STACK_OF(X509) *all = sk_X509_new_null();
    X509 *certificate;
    ERR_clear_error();
    while ((certificate = PEM_read_bio_X509(text, NULL, NULL, "")) &&
           sk_X509_push(all, certificate))
        continue;
    bool is_at_end = !certificate && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    X509_free(certificate);
    BIO_free(text);
    ERR_clear_error();
    if (is_at_end && sk_X509_num(all) > 0)
        return all;
    if (is_at_end)
        buffer_printf(errors, "%s: has no certificate in PEM form\n", path);
    else
        buffer_printf(errors, "%s: certificate %d is damaged\n", path, sk_X509_num(all) + 1);
    sk_X509_pop_free(all, X509_free);
    return NULL;
}

EVP_PKEY *pem_read_key(const char *path, struct buffer *errors) {
    BIO *text = open_text(path, errors);
    if (!text)
        return NULL;
    /* Without the empty passphrase, OpenSSL would ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, "");
    if (!key)
        buffer_printf(errors, "%s: has no private key in PEM form without a passphrase\n", path);
    BIO_free(text);
    ERR_clear_error();
    return key;
}

void pem_write_certificate(struct buffer *out, const X509 *certificate) {
    BIO *text = BIO_new(BIO_s_mem());
    char *data;
    if (text && PEM_write_bio_X509(text, certificate)) {
        size_t length = (size_t)BIO_get_mem_data(text, &data);
        buffer_add(out, (struct span){data, length});
    } else {
        out->failed = true;
    }
    BIO_free(text);
}
