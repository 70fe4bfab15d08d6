#include "cache/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "core/macros.h"

#define DIGIT_COUNT ((size_t)2 * SHA256_DIGEST_LENGTH)
#define DIGITS "0123456789abcdef"

struct digest_check {
    EVP_MD_CTX *context;
    struct span expected;
};

static bool is_digest(struct span text) {
    for (size_t i = 0; i < text.length; i++)
        if (!span_has(SPAN(DIGITS), text.data[i]))
            return false;
    return text.length == DIGIT_COUNT;
}

/* The spellings of OCI registries, apt and createrepo_c. */
struct span digest_in_path(struct span path) {
    path = span_cut(&path, '?');
    const char *slash = memrchr(path.data, '/', path.length);
    struct span folder = span_first(path, slash ? (size_t)(slash + 1 - path.data) : 0);
    struct span name = span_skip(path, folder.length), digits = SPAN("");
    struct span prefix = span_first(name, name.length - MIN(name.length, DIGIT_COUNT));
    if (span_equal(prefix, SPAN("sha256:")) || span_equal_nocase(prefix, SPAN("sha256%3a")))
        digits = span_skip(name, prefix.length);
    else if (span_ends_with(folder, SPAN("/by-hash/SHA256/")))
        digits = name;
    else if (span_ends_with(folder, SPAN("/repodata/")))
        digits = span_cut(&name, '-');
    return is_digest(digits) ? digits : SPAN("");
}

struct digest_check *digest_check_new(struct span expected) {
    struct digest_check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    *check = (struct digest_check){EVP_MD_CTX_new(), expected};
    if (check->context && EVP_DigestInit_ex(check->context, EVP_sha256(), NULL))
        return check;
    digest_check_free(check);
    return NULL;
}

/* An update that fails shows as a mismatch. */
void digest_check_add(struct digest_check *check, struct span bytes) {
    if (check)
        EVP_DigestUpdate(check->context, bytes.data, bytes.length);
}

bool digest_check_passes(struct digest_check *check) {
    if (!check)
        return true;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    bool passes = EVP_DigestFinal_ex(check->context, digest, NULL);
    for (size_t i = 0; passes && i < sizeof digest; i++)
        passes = check->expected.data[2 * i] == DIGITS[digest[i] >> 4] &&
                 check->expected.data[2 * i + 1] == DIGITS[digest[i] & 15];
    return passes;
}

void digest_check_free(struct digest_check *check) {
    if (check)
        EVP_MD_CTX_free(check->context);
    free(check);
}
