/* Dot products of a few rows of x with dense weights that are read once, as the caller has them. */
#include "cpu/kernels/simd.h"

enum { FILTERS = 4, MAX_ROWS = SUM_REGISTERS / FILTERS > 4 ? 4 : 2, AHEAD_BYTES = 2048 };

INLINE void dot_step(enum lathe_type type, int rows, const char *const *w, const float *x, int64_t pitch, int64_t at,
                     int64_t count, vec sum[][FILTERS]) {
    vec weight[FILTERS];
    UNROLLED for (int f = 0; f < FILTERS; f++) {
        prefetch_near(w[f] + at * type_bytes(type) + AHEAD_BYTES);
        weight[f] = load_elements(type, w[f], at, 1, count);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        const vec value = pinned(load(x + r * pitch + at));
        UNROLLED for (int f = 0; f < FILTERS; f++) sum[r][f] += value * weight[f];
    }
}

/* Each of the filters is the next of its quarter of the vector, so that w is read as four unbroken streams. */
INLINE void dot_tile(const struct row_product *p, enum lathe_type type, int rows, int64_t row, int64_t first) {
    const int64_t k = p->k, pitch = round_up(k, LANES), apart = LANES / FILTERS;
    const float *x = (const float *)p->x + row * pitch;
    const char *w[FILTERS];
    UNROLLED for (int f = 0; f < FILTERS; f++) {
        w[f] = (const char *)p->w + min64(first + f * apart, p->filters - 1) * k * type_bytes(type);
    }
    vec sum[MAX_ROWS][FILTERS] = {0};
    int64_t at = 0;
    for (; at + LANES <= k; at += LANES) dot_step(type, rows, w, x, pitch, at, LANES, sum);
    if (at < k) dot_step(type, rows, w, x, pitch, at, k - at, sum);
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int f = 0; f < FILTERS; f++) {
            ACROSS_LANES(sum[r][f], add);
            p->sums[(row + r) * LANES + first + f * apart] = sum[r][f][0];
        }
    }
}

INLINE void dot_rows(const struct row_product *p, enum lathe_type type) {
    for (int64_t first = 0; first < min64(LANES / FILTERS, p->filters); first++)
        for (int64_t row = 0; row < p->rows; row += MAX_ROWS) {
#define BODY(n) dot_tile(p, type, n, row, first)
            WITH_CONSTANT(min64(MAX_ROWS, p->rows - row), MAX_ROWS, BODY)
#undef BODY
        }
}

void KERNEL(multiply_rows)(const struct row_product *product) {
#define BODY(type) dot_rows(product, type)
    WITH_DENSE_TYPE(product->type, BODY)
#undef BODY
}
