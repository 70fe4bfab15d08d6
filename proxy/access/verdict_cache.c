#include "proxy/access/verdict_cache.h"

#include <openssl/evp.h>
#include <stdlib.h>

#include "core/hash.h"

bool verdict_cache_init(struct verdict_cache *cache) {
    arc4random_buf(cache->secret, sizeof cache->secret);
    cache->sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
    return cache->sha256 != NULL;
}

void verdict_cache_free(struct verdict_cache *cache) {
    EVP_MD_free(cache->sha256);
}

/* Each user's periods begin at another moment, so that all are not checked again at once. */
bool verdict_cache_key(const struct verdict_cache *cache, const struct credentials *credentials,
                       const struct user *user, int64_t now, struct verdict_key *key) {
    uint64_t offset = hash_bytes(credentials_name(credentials)) % VERDICT_LIFETIME;
    uint64_t period = ((uint64_t)now + offset) / VERDICT_LIFETIME;
    char input[sizeof cache->secret + sizeof period + sizeof credentials->text + USER_HASH_LIMIT];
    char *end = input;
    span_place((struct span){(const char *)cache->secret, sizeof cache->secret}, &end);
    span_place((struct span){(const char *)&period, sizeof period}, &end);
    /* With its NUL, so that no password can pose as the start of a hash. */
    span_place((struct span){credentials->text, credentials->length + 1}, &end);
    span_place(span_of(user ? user->hash : ""), &end);
    _Static_assert(sizeof *key == 32, "a key is a SHA-256");
    return EVP_Digest(input, (size_t)(end - input), (uint8_t *)key, NULL, cache->sha256, NULL);
}

static bool has_key(const _Atomic uint64_t *slots, const struct verdict_key *key) {
    for (size_t way = 0; way < VERDICT_WAY_COUNT; way++)
        if (slots[key->places[way] % VERDICT_SLOT_COUNT] == key->tag)
            return true;
    return false;
}

enum password_verdict verdict_cache_find(const struct verdict_cache *cache,
                                         const struct verdict_key *key) {
    if (has_key(cache->right, key))
        return PASSWORD_RIGHT;
    return has_key(cache->wrong, key) ? PASSWORD_WRONG : PASSWORD_UNCHECKED;
}

/* The place is chosen afresh each time, so that two users who meet in one soon part. */
void verdict_cache_add(struct verdict_cache *cache, const struct verdict_key *key, bool is_right) {
    _Atomic uint64_t *slots = is_right ? cache->right : cache->wrong;
    slots[key->places[arc4random_uniform(VERDICT_WAY_COUNT)] % VERDICT_SLOT_COUNT] = key->tag;
}
