/* A short memory of which logins were right and which wrong. It holds no password. Any thread, and
 * it takes no lock. `now` is steady. */
#ifndef PROXY_ACCESS_VERDICT_CACHE_H
#define PROXY_ACCESS_VERDICT_CACHE_H

#include <openssl/types.h>
#include <stdatomic.h>

#include "proxy/access/credentials.h"
#include "proxy/access/password.h"

#define VERDICT_LIFETIME (5 * MINUTE) /* at most */
#define VERDICT_SLOT_COUNT 16384
#define VERDICT_WAY_COUNT 3

/* A keyed digest of credentials, of the hash that they are checked against, and of the present
 * period. A verdict ends when any of the three changes. */
struct verdict_key {
    uint64_t tag, places[VERDICT_WAY_COUNT];
};

struct verdict_cache {
    EVP_MD *sha256;
    uint8_t secret[16];
    /* Each slot is one word, so that readers need no lock. Wrong passwords are kept apart, where
     * they cannot push out right ones. */
    _Atomic uint64_t right[VERDICT_SLOT_COUNT], wrong[VERDICT_SLOT_COUNT];
};

/* For a zeroed cache. False if memory ran out; verdict_cache_free is then still due. */
bool verdict_cache_init(struct verdict_cache *cache);
void verdict_cache_free(struct verdict_cache *cache);

/* `user` is NULL for a name that the file does not have. False if memory ran out. */
bool verdict_cache_key(const struct verdict_cache *cache, const struct credentials *credentials,
                       const struct user *user, int64_t now, struct verdict_key *key);
/* PASSWORD_UNCHECKED if it has none. */
enum password_verdict verdict_cache_find(const struct verdict_cache *cache,
                                         const struct verdict_key *key);
void verdict_cache_add(struct verdict_cache *cache, const struct verdict_key *key, bool is_right);

#endif
