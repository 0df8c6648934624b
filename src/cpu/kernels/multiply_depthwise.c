/* The product with channels across the lanes, each with a filter of its own. */
#include "cpu/kernels/tile.h"

/* Taps that are one pixel apart share their loads. */
INLINE void add_taps(struct tile *tile, int rows, int taps, const float *pixels, const float *weights) {
    vec w[NEIGHBOURS];
    UNROLLED for (int t = 0; t < taps; t++, weights += LANES) w[t] = load(weights);
    UNROLLED for (int i = 0; i < rows + taps - 1; i++, pixels += LANES) {
        const vec pixel = taps > 1 ? pinned(load(pixels)) : load(pixels);
        UNROLLED for (int t = 0; t < taps; t++) {
            if (i - t >= 0 && i - t < rows) tile->sum[i - t] += pixel * w[t];
        }
    }
}

INLINE void depthwise_tile(const struct blocked_product *p, int rows, const float *x, float *sums) {
    struct tile tile = {0};
    for (int64_t s = 0; s < p->segments;) {
        const int32_t *offset = p->offset + s;
        if (s + NEIGHBOURS <= p->segments && offset[1] == offset[0] + LANES && offset[2] == offset[1] + LANES) {
            add_taps(&tile, rows, NEIGHBOURS, x + *offset, p->w + s * LANES);
            s += NEIGHBOURS;
        } else {
            add_taps(&tile, rows, 1, x + *offset, p->w + s++ * LANES);
        }
    }
    tile_store(&tile, rows, 1, sums, LANES, 0, 0);
}

void KERNEL(multiply_depthwise)(const struct blocked_product *product) {
    const struct blocked_product p = *product;
    const int64_t tiles = ceil_div(p.length, BLOCKED_ROWS), height = p.length / tiles, taller = p.length % tiles;
    for (int64_t run = 0; run < p.runs; run++)
        for (int64_t t = 0, at = 0; t < tiles; t++) {
            const int64_t rows = height + (t < taller);
#define BODY(n) depthwise_tile(&p, n, p.x + run * p.x_run_pitch + at, p.sums + run * p.sum_run_pitch + at)
            WITH_CONSTANT(rows, BLOCKED_ROWS, BODY)
#undef BODY
            at += rows * LANES;
        }
}
