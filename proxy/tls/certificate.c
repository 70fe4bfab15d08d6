#include "proxy/tls/certificate.h"

#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/address.h"

#define ROOT_LIFE (3650 * DAY)
#define SERIAL_BITS 127
#define COMMON_NAME_LIMIT 64 /* RFC 5280, A.1 */

struct extension {
    int id;
    const char *value; /* as in x509v3_config(5) */
};

struct design {
    EVP_PKEY *key;
    const char *common_name; /* may be NULL */
    int64_t now, life;
    const struct extension *extensions; /* up to a zeroed one */
};

static bool set_serial(X509 *certificate) {
    BIGNUM *number = BN_new();
    bool is_set = number && BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                  BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));
    BN_free(number);
    return is_set;
}

static bool add_to_subject(X509 *certificate, int id, const char *value) {
    return !value || X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), id,
                                                MBSTRING_UTF8, (const uint8_t *)value, -1, -1, 0);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *wanted) {
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool added = true;
    for (; added && wanted->id; wanted++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, wanted->id, wanted->value);
        added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    return added;
}

/* A signer without a certificate signs its own. */
static X509 *issue(const struct signer *signer, const struct design *design) {
    X509 *made = X509_new(), *issuer = signer->certificate ? signer->certificate : made;
    time_t start = (design->now - CERTIFICATE_BACKDATING) / SECOND;
    time_t end = (design->now + design->life) / SECOND;
    if (made && X509_set_version(made, X509_VERSION_3) && set_serial(made) &&
        add_to_subject(made, NID_organizationName, "Larder") &&
        add_to_subject(made, NID_commonName, design->common_name) &&
        X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
        ASN1_TIME_set(X509_getm_notBefore(made), start) &&
        ASN1_TIME_set(X509_getm_notAfter(made), end) && X509_set_pubkey(made, design->key) &&
        add_extensions(made, issuer, design->extensions) &&
        X509_sign(made, signer->key, NULL) > 0) /* with the digest that suits the key */
        return made;
    X509_free(made);
    return NULL;
}

EVP_PKEY *certificate_new_key(void) {
    return EVP_EC_gen("P-256");
}

X509 *certificate_new_root(EVP_PKEY *key, int64_t now) {
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    /* A client that trusts two of them tells them apart by name. */
    char name[COMMON_NAME_LIMIT];
    snprintf(name, sizeof name, "Larder interception CA %08x", arc4random());
    return issue(&(struct signer){.key = key},
                 &(struct design){key, name, now, ROOT_LIFE, extensions});
}

X509 *certificate_new_leaf(const struct signer *signer, EVP_PKEY *key, const char *host,
                           int64_t now) {
    char alternative_name[300];
    bool is_address = address_parse(span_of(host), &(struct address){0});
    snprintf(alternative_name, sizeof alternative_name, "%s:%s", is_address ? "IP" : "DNS", host);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid,issuer"}, /* the second if the CA has no first */
        {NID_subject_alt_name, alternative_name},
        {0},
    };
    const char *name = strlen(host) <= COMMON_NAME_LIMIT ? host : NULL;
    return issue(signer, &(struct design){key, name, now, CERTIFICATE_LEAF_LIFE, extensions});
}
