#include "base/hash.h"

#define XXH_INLINE_ALL /* so that programs have nothing more to link */
#include <xxhash.h>

uint64_t lt_hash(uint64_t seed, const void *data, size_t size) {
    return XXH64(data ? data : "", data ? size : 0, seed);
}
