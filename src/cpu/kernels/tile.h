/* A tile of sums in registers. The dense products add to it the outer product of a few broadcast values and a few
 * vectors. */
#ifndef LATHE_CPU_KERNELS_TILE_H
#define LATHE_CPU_KERNELS_TILE_H

#include "cpu/kernels/simd.h"

struct tile {
    vec sum[SUM_REGISTERS];
};

INLINE vec add_product(vec sum, const float *scalar, vec vector) {
#ifdef BF16_PAIRS /* each float stands for two bf16, and is aligned only as they are */
    int32_t pair;
    memcpy(&pair, (const char *)scalar, sizeof pair);
    return _mm512_dpbf16_ps(sum, (__m512bh)_mm512_set1_epi32(pair), (__m512bh)vector);
#else
    return sum + *scalar * vector;
#endif
}

INLINE void tile_add(struct tile *tile, int rows, int vectors, const float *scalars, int64_t pitch, const vec *vector) {
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) tile->sum[r * vectors + v] =
            add_product(tile->sum[r * vectors + v], scalars + r * pitch, vector[v]);
    }
}

/* Earlier sums are added last: a long sum is then a sum of short ones, which rounds far less. */
INLINE void tile_accumulate(struct tile *tile, int rows, int vectors, const float *sums, int64_t row_pitch,
                            int64_t vector_pitch) {
    UNROLLED for (int i = 0; i < rows * vectors; i++) tile->sum[i] +=
        load(sums + i / vectors * row_pitch + i % vectors * vector_pitch);
}

INLINE void tile_store(const struct tile *tile, int rows, int vectors, float *sums, int64_t row_pitch,
                       int64_t vector_pitch, int64_t retreat) {
    UNROLLED for (int i = 0; i < rows * vectors; i++)
        store(sums + i / vectors * row_pitch + i % vectors * vector_pitch - (i % vectors == vectors - 1 ? retreat : 0),
              tile->sum[i]);
}

#endif
