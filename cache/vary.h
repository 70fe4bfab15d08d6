/* Vary (RFC 9111, 4.1): which of a URL's responses a request selects. */
#ifndef CACHE_VARY_H
#define CACHE_VARY_H

#include "cache/entry.h"
#include "core/buffer.h"
#include "http/head.h"

/* Adds the response's Vary list to `out`, in the form that an entry keeps. False if no request
 * could be matched to it: it has a star, is malformed or is very long. `implied` is a name that
 * counts as listed, or empty. */
bool vary_list(const struct http_head *response, struct span implied, struct buffer *out);

/* For one thread. */
struct vary_hasher;

/* The key has 16 bytes. NULL if memory ran out. */
struct vary_hasher *vary_hasher_new(const uint8_t *key);
/* Accepts NULL. */
void vary_hasher_free(struct vary_hasher *hasher);

/* False if memory ran out. */
bool vary_select(struct vary_hasher *hasher, struct span list, const struct http_head *request,
                 struct variant *variant);

#endif
