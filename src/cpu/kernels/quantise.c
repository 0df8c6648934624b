/* Rounds x to eight bits, with an f32 scale for each block. */
#include "cpu/kernels/quantised.h"

enum { VECTORS = QUANT_BLOCK / LANES, FETCHED_BYTES = 6 * CACHE_LINE /* in the time that a block takes */ };

/* Of magnitudes. Compared as integers, a NaN is the largest, and so reaches the sums through the scale. */
INLINE vec larger(vec a, vec b) { return choose((ivec)a > (ivec)b, a, b); }

INLINE void store_bytes(int8_t *to, ivec value) {
#if defined(__AVX2__) && LANES == 8
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128((__m256i)value), _mm256_extracti128_si256((__m256i)value, 1));
    _mm_storel_epi64((__m128i *)to, _mm_packs_epi16(shorts, shorts));
#else
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    const bytes narrowed = __builtin_convertvector(value, bytes);
    memcpy(to, &narrowed, sizeof narrowed);
#endif
}

INLINE void round_block(const void *x, enum lathe_type type, int64_t index, int32_t zero, bool in_halves,
                        struct rounded_block *to) {
    vec value[VECTORS], largest = {0}, sum[2] = {0};
    UNROLLED for (int v = 0; v < VECTORS; v++, index += LANES) {
        value[v] = load_elements(type, x, index, 1, LANES);
        largest = larger(largest, magnitude(value[v]));
    }
    ACROSS_LANES(largest, larger);
    /* Adding this rounds to a whole number, and leaves it in the low bits. */
    const vec rounder = splat(0x1.8p23F);
    const ivec usable = (largest > 0) & (largest <= __FLT_MAX__);
    UNROLLED for (int v = 0; v < VECTORS; v++) {
        const vec rounded = choose(usable, value[v] / largest * 127 + rounder, rounder);
        store_bytes(to->value + (int64_t)v * LANES, (ivec)rounded - (ivec)rounder);
        sum[in_halves ? 2 * v / VECTORS : 0] += rounded - rounder;
    }
    ACROSS_LANES(sum[0], add);
    if (in_halves) ACROSS_LANES(sum[1], add);
    to->start[0] = -zero * (int32_t)sum[0][0];
    to->start[1] = -zero * (int32_t)sum[1][0];
    to->scale = largest[0] / 127;
    to->total = to->scale * sum[0][0];
}

void KERNEL(quantise)(const void *x, enum lathe_type x_type, int64_t rows, int64_t k, enum lathe_type w_type,
                      const void *w, void *to) {
    const int32_t zero = lt_quant_format(w_type)->zero;
    const int64_t blocks = k / QUANT_BLOCK;
    for (int64_t first = 0, band; first < rows; first += band) {
        band = band_of(rows - first);
        for (int64_t r = 0; r < band; r++)
            for (int64_t b = 0; b < blocks; b++) {
                struct rounded_block *block = (struct rounded_block *)to + first * blocks + b * band + r;
                const int64_t index = (first + r) * k + b * QUANT_BLOCK;
                if (first + r == 0) {
                    UNROLLED for (int i = 0; i < FETCHED_BYTES; i += CACHE_LINE)
                        prefetch_far((const char *)w + b * FETCHED_BYTES + i);
                }
                if (w_type == LATHE_Q6_K)
                    round_block(x, x_type, index, zero, true, block);
                else
                    round_block(x, x_type, index, zero, false, block);
            }
    }
}
