/* The product with filters across the lanes. */
#include "cpu/kernels/sink.h"
#include "cpu/kernels/tile.h"

enum { CHUNK_BYTES = 32 << 10 };

/* What comes next, of the weights or of x, is fetched at an even pace while the present part is in use. */
struct lookahead {
    const char *at;
    int64_t pace;
};

INLINE void add_segments(struct tile *tile, const struct blocked_product *p, int rows, int vectors, bool strided,
                         const float *x, struct lookahead *ahead) {
    const float *w = p->w;
    const char *next = ahead->at;
    const int64_t pace = ahead->pace, depth = p->depth, stride = strided ? p->pixel_stride : LANES;
    for (int64_t s = 0; s < p->segments; s++) {
        const float *scalars = x + p->offset[s], *end = scalars + depth;
        if (!strided) {
            UNROLLED for (int i = 0; i < rows * LANES; i += CACHE_LINE / 4) prefetch_near(scalars + rows * LANES + i);
        }
        do {
            vec vector[PANEL];
            UNROLLED for (int v = 0; v < vectors; v++, w += LANES) vector[v] = pinned(load(w));
            prefetch_far(next);
            next += pace;
            tile_add(tile, rows, vectors, scalars, stride, vector);
        } while (++scalars < end);
    }
    ahead->at = next;
}

/* With a y, the sums go there. */
INLINE void blocked_tile(const struct blocked_product *p, int rows, int vectors, bool strided, const float *x,
                         float *sums, float *y, struct lookahead *ahead) {
    /* The lines of y arrive while the sums are made. */
    for (int r = 0; y && r < rows; r++) {
        UNROLLED for (int i = 0; i < vectors * LANES; i += CACHE_LINE / 4)
            prefetch_far(y + r * p->outlet.pixel_stride + i);
    }
    struct tile tile = {0};
    add_segments(&tile, p, rows, vectors, strided, x, ahead);
    if (p->accumulate) tile_accumulate(&tile, rows, vectors, sums, LANES, p->sum_pitch);
    if (!y) {
        tile_store(&tile, rows, vectors, sums, LANES, p->sum_pitch, 0);
        return;
    }
    if (p->outlet.bias) tile_accumulate(&tile, rows, vectors, p->outlet.bias, 0, LANES);
    tile_store(&tile, rows, vectors, y, p->outlet.pixel_stride, LANES, 0);
}

INLINE void blocked_chunk(const struct blocked_product *p, int vectors, bool strided, bool may_pour) {
    const int most = blocked_rows(vectors, PANEL, strided);
    /* Tiles of nearly equal height, since a short one would wait for its own sums. */
    const int64_t tiles = ceil_div(p->length, most), height = p->length / tiles, taller = p->length % tiles;
    struct lookahead ahead = {(const char *)(p->w + p->segments * p->depth * vectors * LANES),
                              min64(ceil_div(vectors * (int64_t)sizeof(vec), tiles * p->runs), CACHE_LINE)};
    const struct outlet *out = &p->outlet;
    const bool pours = may_pour && out->sink && out->pour, reuses_sums = pours && !p->accumulate;
    for (int64_t run = 0; run < p->runs; run++)
        for (int64_t t = 0, at = 0; t < tiles; t++) {
            const int64_t rows = height + (t < taller),
                          index = out->first + run * out->run_stride + at * out->pixel_stride;
            const float *x = p->x + run * p->x_run_pitch + at * (strided ? p->pixel_stride : LANES);
            float *sums = p->sums + (reuses_sums ? 0 : run * p->sum_run_pitch + at * LANES);
            float *y = out->sink && !pours ? (float *)out->sink->y + index : NULL;
            if (strided && p->x_is_far)
                ahead = (struct lookahead){(const char *)(x + rows * p->pixel_stride), rows * (int64_t)sizeof *x};
            /* A first layer's tile is over before its own lines could arrive. */
            if (pours) prefetch_pixels(out, index + (strided && !p->x_is_far ? 3 * rows * out->pixel_stride : 0), rows);
#define BODY(n) blocked_tile(p, n, vectors, strided, x, sums, y, &ahead)
            WITH_CONSTANT(rows, most, BODY)
#undef BODY
            if (pours) out->pour(out, index, sums, p->sum_pitch, rows);
            at += rows;
        }
}

/* Apart from the plainest case, whose loops come out 4% slower in a function that can make a call between tiles. */
static __attribute__((noinline)) void other_chunk(const struct blocked_product *chunk) {
#define BODY(n) chunk->pixel_stride ? blocked_chunk(chunk, n, true, true) : blocked_chunk(chunk, n, false, true)
    WITH_CONSTANT(chunk->vectors, PANEL, BODY)
#undef BODY
}

void KERNEL(multiply_blocked)(const struct blocked_product *product) {
    /* A chunk of the weights stays in the first cache while every pixel passes by. */
    const int64_t segment = product->depth * product->vectors * LANES;
    const int64_t chunks = ceil_div(product->segments * segment * (int64_t)sizeof(float), CHUNK_BYTES);
    const int64_t step = ceil_div(product->segments, chunks);
    struct blocked_product chunk = *product;
    for (int64_t s = 0; s < product->segments; s += step) {
        chunk.segments = min64(step, product->segments - s);
        chunk.offset = product->offset + s;
        chunk.w = product->w + s * segment;
        chunk.outlet.sink = s + step >= product->segments ? product->outlet.sink : NULL;
#define BODY(n) blocked_chunk(&chunk, n, false, false)
        if (chunk.pixel_stride || (chunk.outlet.sink && chunk.outlet.pour))
            other_chunk(&chunk);
        else
            WITH_CONSTANT(chunk.vectors, PANEL, BODY)
#undef BODY
        chunk.accumulate = true;
    }
}
