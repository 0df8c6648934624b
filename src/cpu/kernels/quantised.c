/* The quantised product: integer dot products inside each block, f32 sums across blocks. */
#include "cpu/kernels/quantised.h"

enum { AHEAD_BYTES = 8192 };

/* Adds to each lane the products of its four unsigned codes with the four signed values. */
INLINE ivec dot(ivec sum, uvec codes, int32_t four_values, int bits) {
    const ivec values = (ivec){0} + four_values;
    (void)bits;
#if defined(__AVX512VNNI__)
    return (ivec)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)codes, (__m512i)values);
#elif defined(__AVXVNNI__) && LANES == 8
    return (ivec)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)codes, (__m256i)values);
#elif defined(__AVX2__)
#if LANES == 16
#define PAIRWISE(c) (ivec) _mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)(c), (__m512i)values), _mm512_set1_epi16(1))
#else
#define PAIRWISE(c) (ivec) _mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)(c), (__m256i)values), _mm256_set1_epi16(1))
#endif
    /* Two products of full bytes would saturate 16 bits. */
    return sum + (bits < 8 ? PAIRWISE(codes) : PAIRWISE(codes & EACH_BYTE(0x7f)) + PAIRWISE(codes & EACH_BYTE(0x80)));
#elif defined(USE_NEON) && defined(__ARM_FEATURE_DOTPROD)
    if (bits < 8) return vdotq_s32(sum, (int8x16_t)codes, (int8x16_t)values);
    /* Both operands are signed here. With the top bit flipped a code is 128 too small, which the second puts back. */
    return vdotq_s32(sum, (int8x16_t)(codes ^ EACH_BYTE(0x80)), (int8x16_t)values) -
           vdotq_s32((ivec){0}, vdupq_n_s8(-128), (int8x16_t)values);
#else
    typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
    typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));
    const shorts even = (shorts)((unsigned_shorts)codes & 0xff) * ((shorts)((unsigned_shorts)values << 8) >> 8);
    const shorts odd = (shorts)((unsigned_shorts)codes >> 8) * ((shorts)values >> 8);
#define PAIRWISE(p) (((ivec)((uvec)(p) << 16) >> 16) + ((ivec)(p) >> 16))
    return sum + (bits < 8 ? PAIRWISE(even + odd) : PAIRWISE(even) + PAIRWISE(odd));
#endif
}

INLINE void add_block(enum lathe_type type, int rows, const char *block, const struct factors *factors,
                      const struct rounded_block *x, vec *sum) {
    const int bits = bits_of(type), parts = type == LATHE_Q6_K ? 2 : 1;
    const char *tail = block + bits * sizeof(vec);
    UNROLLED for (int part = 0; part < parts; part++) {
        ivec whole[TALLEST_BAND];
        UNROLLED for (int r = 0; r < rows; r++) whole[r] = (ivec){0} + x[r].start[part];
        UNROLLED for (int i = 0; i < STEPS / parts; i++) {
            const int step = part * STEPS / parts + i;
            const uvec codes = codes_of(block, bits, step);
            UNROLLED for (int r = 0; r < rows; r++) {
                int32_t four_values;
                memcpy(&four_values, x[r].value + step * sizeof four_values, sizeof four_values);
                whole[r] = dot(whole[r], codes, four_values, bits);
            }
        }
        const vec scale = scale_of(type, tail, factors, part);
        UNROLLED for (int r = 0; r < rows; r++) sum[r] += to_floats(whole[r]) * x[r].scale * scale;
    }
    if (type != LATHE_Q4_K) return;
    const vec offset = offset_of(tail, factors);
    UNROLLED for (int r = 0; r < rows; r++) sum[r] -= offset * x[r].total;
}

INLINE void multiply_band(const struct row_product *p, enum lathe_type type, int rows, int64_t first) {
    const int64_t blocks = p->k / QUANT_BLOCK;
    const struct rounded_block *x = (const struct rounded_block *)p->x + first * blocks;
    const char *w = p->w;
    /* One band fetches a little ahead of itself. Several share out the fetching of the next filters. */
    const int64_t bytes = repacked_row_bytes(type, p->k) * LANES, pace = block_bytes(type) * rows / p->rows;
    const char *next = rows == p->rows ? w + AHEAD_BYTES : w + bytes + bytes * first / p->rows;
    struct factors factors = {0};
    vec sum[TALLEST_BAND] = {0};
    for (int64_t b = 0; b < blocks; b++, w += block_bytes(type), x += rows) {
        w = enter_block(type, b, w, &factors);
        UNROLLED for (int64_t i = 0; i < block_bytes(type); i += CACHE_LINE) prefetch_near(next + i);
        next = rows == p->rows ? w + block_bytes(type) + AHEAD_BYTES : next + pace;
        add_block(type, rows, w, &factors, x, sum);
    }
    UNROLLED for (int r = 0; r < rows; r++) store(p->sums + (first + r) * LANES, sum[r]);
}

INLINE void multiply(const struct row_product *p, enum lathe_type type) {
    for (int64_t first = 0; first < p->rows; first += band_of(p->rows - first)) {
        const int band = band_of(p->rows - first);
        if (band == 1) multiply_band(p, type, 1, first);
        if (band == 2) multiply_band(p, type, 2, first);
        if (band == 4) multiply_band(p, type, 4, first);
        if (band > 4) multiply_band(p, type, TALLEST_BAND, first);
    }
}

void KERNEL(multiply_quantised)(const struct row_product *product) {
#define BODY(type) multiply(product, type)
    WITH_QUANTISED_TYPE(product->type, BODY)
#undef BODY
}
