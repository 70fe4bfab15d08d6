/* XXH3, with the processor's widest vector instructions where the library can choose. */
#ifndef CACHE_STORE_CHECKSUM_H
#define CACHE_STORE_CHECKSUM_H

#ifdef HAVE_XXH3_64BITS_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#endif
