#include "core/hash.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static unsigned char secret[XXH3_SECRET_SIZE_MIN];

__attribute__((constructor)) static void choose_secret(void) {
    arc4random_buf(secret, sizeof secret);
}

uint64_t hash_bytes(struct span bytes) {
    return XXH3_64bits_withSecret(bytes.data, bytes.length, secret, sizeof secret);
}
