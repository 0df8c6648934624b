/* Loops that do nothing but reach a ceiling. */
#include "cpu/kernels/simd.h"

static void keep(vec value) {
    volatile vec kept = value;
    (void)kept;
}

double KERNEL(spin)(int64_t rounds) {
    enum { CHAINS = 14 };
    const volatile float unknown = 0.5F;
    const vec half = splat(unknown);
    vec sum[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) sum[i] = splat((float)i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) sum[i] = sum[i] * half + half;
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) keep(sum[i]);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

void KERNEL(read)(const void *data, int64_t bytes, int64_t streams) {
    enum { STEP = 256, AHEAD = 8192 };
    const int64_t length = bytes / streams;
    ivec seen = {0};
    for (int64_t at = 0; at < length; at += STEP)
        for (int64_t s = 0; s < streams; s++) {
            const char *from = (const char *)data + s * length + at;
            UNROLLED for (int i = 0; i < STEP; i += CACHE_LINE) prefetch_near(from + AHEAD + i);
            UNROLLED for (size_t i = 0; i < STEP / sizeof seen; i++) seen ^= ((const ivec *)from)[i];
        }
    keep((vec)seen);
}
