/* Random numbers as a function of a seed and an index, so that any number of threads make the same data. */
#ifndef LATHE_BASE_RANDOM_H
#define LATHE_BASE_RANDOM_H

#include <stdint.h>

static inline uint64_t random_bits(uint64_t seed, uint64_t index) {
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U + seed * 0xd1342543de82ef95U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* Uniform in [-1, 1). */
static inline float random_real(uint64_t seed, uint64_t index) {
    return (float)(int32_t)random_bits(seed, index) * 0x1p-31F;
}

#endif
