#include "proxy/access/password.h"

#include <crypt.h>
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#include <stdlib.h>

#define APR1_MAGIC SPAN("$apr1$")
#define APR1_ROUNDS 1000
#define APR1_TEXT_LENGTH 22

static enum password_verdict compare(const char *stored, const char *computed) {
    size_t length = strlen(stored);
    return length == strlen(computed) && CRYPTO_memcmp(stored, computed, length) == 0
               ? PASSWORD_RIGHT
               : PASSWORD_WRONG;
}

/* Replaces `digest` with the MD5 of the input, which it empties. */
static bool take_md5(struct buffer *input, char digest[MD5_DIGEST_LENGTH]) {
    struct span bytes = buffer_span(input);
    bool is_done = !input->failed &&
                   EVP_Digest(bytes.data, bytes.length, (uint8_t *)digest, NULL, EVP_md5(), NULL);
    buffer_clear(input);
    return is_done;
}

/* FreeBSD's MD5 crypt under Apache's magic, which libcrypt does not know. */
static bool stir_apr1(struct span password, struct span salt, struct buffer *input,
                      char digest[MD5_DIGEST_LENGTH]) {
    struct span last = {digest, MD5_DIGEST_LENGTH};
    buffer_add(input, password);
    buffer_add(input, salt);
    buffer_add(input, password);
    if (!take_md5(input, digest))
        return false;

    buffer_add(input, password);
    buffer_add(input, APR1_MAGIC);
    buffer_add(input, salt);
    for (size_t added = 0; added < password.length; added += last.length)
        buffer_add(input, span_first(last, password.length - added));
    for (size_t bits = password.length; bits; bits >>= 1)
        buffer_add(input, bits & 1 ? SPAN("\0") : span_first(password, 1));
    bool is_done = take_md5(input, digest);

    for (unsigned round = 0; is_done && round < APR1_ROUNDS; round++) {
        buffer_add(input, round % 2 ? password : last);
        buffer_add(input, round % 3 ? salt : SPAN(""));
        buffer_add(input, round % 7 ? password : SPAN(""));
        buffer_add(input, round % 2 ? last : password);
        is_done = take_md5(input, digest);
    }
    return is_done;
}

/* Six bits a character, lowest first, with the bytes in the scheme's own order. */
static void encode_apr1(const char digest[MD5_DIGEST_LENGTH], char text[APR1_TEXT_LENGTH + 1]) {
    static const char alphabet[] =
        "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    static const uint8_t order[] = {12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11};
    unsigned bits = 0, bit_count = 0;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        bits |= (unsigned)(uint8_t)digest[order[i]] << bit_count;
        for (bit_count += 8; bit_count >= 6; bit_count -= 6, bits >>= 6)
            *text++ = alphabet[bits & 63];
    }
    *text++ = alphabet[bits];
    *text = '\0';
}

static enum password_verdict check_apr1(const char *hash, const char *password) {
    struct span stored = span_skip(span_of(hash), APR1_MAGIC.length), salt = span_cut(&stored, '$');
    struct buffer input = {0};
    char digest[MD5_DIGEST_LENGTH], text[APR1_TEXT_LENGTH + 1];
    bool is_done = stir_apr1(span_of(password), salt, &input, digest);
    buffer_free(&input);
    if (!is_done)
        return PASSWORD_UNCHECKED;
    encode_apr1(digest, text);
    return compare(stored.data, text);
}

static enum password_verdict check_sha1(const char *hash, const char *password) {
    uint8_t digest[SHA_DIGEST_LENGTH], text[2 * SHA_DIGEST_LENGTH];
    if (!SHA1((const uint8_t *)password, strlen(password), digest))
        return PASSWORD_UNCHECKED;
    EVP_EncodeBlock(text, digest, sizeof digest);
    return compare(hash + strlen("{SHA}"), (const char *)text);
}

static enum password_verdict check_crypt(const char *hash, const char *password) {
    struct crypt_data *room = calloc(1, sizeof *room);
    if (!room)
        return PASSWORD_UNCHECKED;
    const char *computed = crypt_rn(password, hash, room, sizeof *room);
    enum password_verdict verdict = errno == ENOMEM ? PASSWORD_UNCHECKED : PASSWORD_WRONG;
    if (computed)
        verdict = compare(hash, computed);
    free(room);
    return verdict;
}

enum password_verdict password_check(const struct user *user, const char *password) {
    if (user->scheme == PASSWORD_APR1)
        return check_apr1(user->hash, password);
    return user->scheme == PASSWORD_SHA1 ? check_sha1(user->hash, password)
                                         : check_crypt(user->hash, password);
}
