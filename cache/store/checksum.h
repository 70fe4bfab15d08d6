/* XXH3. Where the library can choose among a processor's vector instructions, its header makes the
 * usual names do so; the sums are the same. */
#ifndef CACHE_STORE_CHECKSUM_H
#define CACHE_STORE_CHECKSUM_H

#include <xxhash.h>

#ifdef HAVE_XXH3_64BITS_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#endif
