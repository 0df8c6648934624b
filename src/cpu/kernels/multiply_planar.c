/* The product with pixels across the lanes. */
#include "cpu/kernels/tile.h"

INLINE void planar_tile(const struct planar_product *p, int rows, int vectors, int64_t first) {
    struct tile tile = {0};
    float *sums = p->sums + first * LANES;
    if (p->bias) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) tile.sum[r * vectors + v] = splat(p->bias[r]);
        }
    }
    const float *x[PLANAR_VECTORS], *w = p->w;
    UNROLLED for (int v = 0; v < vectors; v++) x[v] = p->x + p->start[first + v];
    const int64_t retreat = first + vectors == p->vectors ? p->retreat : 0;
    x[vectors - 1] -= retreat;
    for (const int32_t *offset = p->offset, *end = offset + p->terms; offset < end; offset++, w += rows) {
        vec vector[PLANAR_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) {
            vector[v] = rows > 1 ? pinned(load(x[v] + *offset)) : load(x[v] + *offset);
        }
        tile_add(&tile, rows, vectors, w, 1, vector);
    }
    if (p->accumulate) tile_accumulate(&tile, rows, vectors, sums, p->sum_pitch, LANES);
    tile_store(&tile, rows, vectors, sums, p->sum_pitch, LANES, retreat);
}

INLINE void planar_rows(const struct planar_product *p, int rows) {
    const int most = planar_vectors(rows, PANEL);
    for (int64_t first = 0, vectors; first < p->vectors; first += vectors) {
        const int64_t left = p->vectors - first;
        vectors = left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
#define BODY(n) planar_tile(p, rows, min64(n, PLANAR_VECTORS), first)
        WITH_CONSTANT(vectors, most, BODY)
#undef BODY
    }
}

void KERNEL(multiply_planar)(const struct planar_product *product) {
#define BODY(n) planar_rows(product, n)
    WITH_CONSTANT(product->rows, PLANAR_ROWS, BODY)
#undef BODY
}
