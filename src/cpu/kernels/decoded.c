/* The quantised product with x as it is: each weight is decoded to f32 in a register. */
#include "cpu/kernels/quantised.h"

enum { MOST_ROWS = 4, AHEAD_BYTES = 4096 };

INLINE void multiply_band(const struct row_product *p, enum lathe_type type, int rows, int64_t first) {
    const int32_t zero = lt_quant_format(type)->zero;
    const int parts = rows > 2 ? 2 : 4; /* of each sum, so that no addition waits for the one before */
    const float *x = (const float *)p->x + first * p->k;
    const char *w = p->w;
    struct factors factors = {0};
    vec sum[MOST_ROWS][4] = {0};
    for (int64_t b = 0; b < p->k / QUANT_BLOCK; b++, w += block_bytes(type)) {
        w = enter_block(type, b, w, &factors);
        UNROLLED for (int64_t i = 0; i < block_bytes(type); i += CACHE_LINE) prefetch_near(w + AHEAD_BYTES + i);
        const char *tail = w + bits_of(type) * sizeof(vec);
        const vec offset = type == LATHE_Q4_K ? offset_of(tail, &factors) : splat(0);
        UNROLLED for (int s = 0; s < STEPS; s++) {
            const uvec codes = codes_of(w, bits_of(type), s);
            const vec scale = scale_of(type, tail, &factors, 2 * s / STEPS);
            UNROLLED for (int i = 0; i < 4; i++, x++) {
                const vec weight = weight_of(codes, i, zero, scale, offset);
                UNROLLED for (int r = 0; r < rows; r++) sum[r][i % parts] += x[r * p->k] * weight;
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++)
        store(p->sums + (first + r) * LANES, (sum[r][0] + sum[r][1]) + (sum[r][2] + sum[r][3]));
}

INLINE void multiply(const struct row_product *p, enum lathe_type type) {
    int64_t first = 0;
    for (; first + MOST_ROWS <= p->rows; first += MOST_ROWS) multiply_band(p, type, MOST_ROWS, first);
    for (; first < p->rows; first++) multiply_band(p, type, 1, first);
}

void KERNEL(multiply_decoded)(const struct row_product *product) {
#define BODY(type) multiply(product, type)
    WITH_QUANTISED_TYPE(product->type, BODY)
#undef BODY
}
