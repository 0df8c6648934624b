#ifndef LATHE_BASE_HASH_H
#define LATHE_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The same on every machine and in every version, so it may be stored. */
uint64_t lt_hash(uint64_t seed, const void *data, size_t size);

#endif
