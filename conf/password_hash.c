#include "conf/password_hash.h"

#include <crypt.h>

#include "core/macros.h"

/* The most that htpasswd allows, at which one check takes about ten seconds. */
#define BCRYPT_COST_LIMIT 17
#define ROUNDS_LIMIT 10000000
#define DES_LENGTH 13
#define DES_BLOCK_LENGTH 11
#define BSDI_LENGTH 19

_Static_assert(USER_HASH_LIMIT + 1 >= CRYPT_OUTPUT_SIZE, "raise USER_HASH_LIMIT");

static const char unknown[] = "is not hashed with a method that Larder or libcrypt knows";

static bool is_encoded(struct span text, size_t length, struct span signs) {
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        if (!ascii_is_letter(c) && !ascii_is_digit(c) && !span_has(signs, c))
            return false;
    }
    return text.length == length;
}

static bool is_salt_and_digest(struct span rest, size_t salt_limit, size_t length) {
    struct span salt = span_cut(&rest, '$');
    return salt.length <= salt_limit && is_encoded(rest, length, SPAN("./"));
}

static bool is_between(struct span digits, uint64_t least, uint64_t most) {
    uint64_t number;
    return span_to_number(digits, &number) && number >= least && number <= most;
}

static bool is_bcrypt(struct span rest) {
    struct span cost = span_cut(&rest, '$');
    return cost.length == 2 && is_between(cost, 4, BCRYPT_COST_LIMIT) &&
           is_encoded(rest, 53, SPAN("./"));
}

static bool is_sha_crypt(struct span rest, size_t length) {
    if (span_starts_with(rest, SPAN("rounds=")) &&
        !is_between(span_skip(span_cut(&rest, '$'), SPAN("rounds=").length), 1000, ROUNDS_LIMIT))
        return false;
    return is_salt_and_digest(rest, 16, length);
}

static bool ends_in_digest(struct span rest, size_t length) {
    while (span_has(rest, '$'))
        span_cut(&rest, '$');
    return is_encoded(rest, length, SPAN("./"));
}

/* By crypt(5). What follows "$ID$" is `rest`. A method that is newer than this is left to libcrypt.
 */
static bool is_whole_crypt(struct span id, struct span rest) {
    if (id.length == 2 && id.data[0] == '2')
        return is_bcrypt(rest);
    if (span_equal(id, SPAN("5")) || span_equal(id, SPAN("6")))
        return is_sha_crypt(rest, id.data[0] == '5' ? 43 : 86);
    if (span_equal(id, SPAN("1")))
        return is_salt_and_digest(rest, 8, 22);
    if (span_equal(id, SPAN("y")) || span_equal(id, SPAN("gy")) || span_equal(id, SPAN("7")))
        return ends_in_digest(rest, 43);
    if (span_equal(id, SPAN("3")))
        return ends_in_digest(rest, 32);
    if (span_equal(id, SPAN("sha1")))
        return is_between(span_cut(&rest, '$'), 1, ROUNDS_LIMIT) && ends_in_digest(rest, 28);
    if (span_starts_with(id, SPAN("md5,rounds=")) &&
        !is_between(span_skip(id, SPAN("md5,rounds=").length), 1, ROUNDS_LIMIT))
        return false;
    return !span_starts_with(id, SPAN("md5")) || ends_in_digest(rest, 22);
}

/* These have no prefix, so only their length tells them from a password in plain text. */
static bool is_des(struct span hash) {
    if (span_starts_with(hash, SPAN("_")))
        return is_encoded(span_skip(hash, 1), BSDI_LENGTH, SPAN("./"));
    return hash.length >= DES_LENGTH && (hash.length - DES_LENGTH) % DES_BLOCK_LENGTH == 0 &&
           is_encoded(hash, hash.length, SPAN("./"));
}

static bool is_known_to_libcrypt(const char *hash) {
    int verdict = crypt_checksalt(hash);
    return verdict != CRYPT_SALT_INVALID && verdict != CRYPT_SALT_METHOD_DISABLED;
}

const char *password_hash_classify(const char *hash, enum password_scheme *scheme) {
    struct span whole = span_of(hash), rest = span_skip(whole, 1);
    struct span id = hash[0] == '$' ? span_cut(&rest, '$') : SPAN("");
    bool is_whole;
    *scheme = PASSWORD_CRYPT;
    if (span_starts_with(whole, SPAN("{SHA}"))) {
        *scheme = PASSWORD_SHA1;
        is_whole = is_encoded(span_skip(whole, 5), 28, SPAN("+/="));
    } else if (span_equal(id, SPAN("apr1"))) {
        *scheme = PASSWORD_APR1;
        is_whole = is_salt_and_digest(rest, 8, 22);
    } else if (!is_known_to_libcrypt(hash) || (!id.length && !is_des(whole))) {
        return unknown;
    } else {
        is_whole = !id.length || is_whole_crypt(id, rest);
    }
    return is_whole && whole.length <= USER_HASH_LIMIT
               ? NULL
               : "has a hash that is damaged, or too costly to check";
}
