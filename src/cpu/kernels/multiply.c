/* The products that convolutions and matmuls spend their time in. Each keeps a tile of sums in registers; the dense
 * ones add to it the outer product of a few broadcast values and a few vectors. */
#include "cpu/kernels/simd.h"

enum { CHUNK_BYTES = 32 << 10 };

struct tile {
    vec sum[SUM_REGISTERS];
};

INLINE void tile_add(struct tile *tile, int rows, int vectors, const float *scalars, int64_t pitch, const vec *vector) {
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) tile->sum[r * vectors + v] += scalars[r * pitch] * vector[v];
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

/* ---- Blocked ---- */

/* The weights that come next are fetched at an even pace while the present ones are in use. */
struct lookahead {
    const char *at;
    int64_t pace;
};

INLINE void blocked_tile(const struct blocked_product *p, int rows, int vectors, const float *x, float *sums, float *y,
                         struct lookahead *ahead) {
    /* The lines of y arrive while the sums are made. */
    for (int r = 0; y && r < rows; r++) {
        UNROLLED for (int i = 0; i < vectors * LANES; i += CACHE_LINE / 4)
            prefetch_far(y + r * p->outlet.pixel_pitch + i);
    }
    struct tile tile = {0};
    const float *w = p->w;
    const char *next = ahead->at;
    const int64_t pace = ahead->pace, depth = p->depth;
    for (int64_t s = 0; s < p->segments; s++) {
        const float *scalars = x + p->offset[s], *end = scalars + depth;
        UNROLLED for (int i = 0; i < rows * LANES; i += CACHE_LINE / 4) prefetch_near(scalars + rows * LANES + i);
        do {
            vec vector[PANEL];
            UNROLLED for (int v = 0; v < vectors; v++, w += LANES) vector[v] = pinned(load(w));
            prefetch_far(next);
            next += pace;
            tile_add(&tile, rows, vectors, scalars, LANES, vector);
        } while (++scalars < end);
    }
    ahead->at = next;
    if (p->accumulate) tile_accumulate(&tile, rows, vectors, sums, LANES, p->sum_pitch);
    if (!y) {
        tile_store(&tile, rows, vectors, sums, LANES, p->sum_pitch, 0);
        return;
    }
    if (p->outlet.bias) tile_accumulate(&tile, rows, vectors, p->outlet.bias, 0, LANES);
    tile_store(&tile, rows, vectors, y, p->outlet.pixel_pitch, LANES, 0);
}

INLINE void blocked_chunk(const struct blocked_product *p, int vectors) {
    const int most = SUM_REGISTERS / vectors < BLOCKED_ROWS ? SUM_REGISTERS / vectors : BLOCKED_ROWS;
    /* Tiles of nearly equal height, since a short one would wait for its own sums. */
    const int64_t tiles = ceil_div(p->length, most), height = p->length / tiles, taller = p->length % tiles;
    struct lookahead ahead = {(const char *)(p->w + p->segments * p->depth * vectors * LANES),
                              min64(ceil_div(vectors * (int64_t)sizeof(vec), tiles * p->runs), CACHE_LINE)};
    for (int64_t run = 0; run < p->runs; run++)
        for (int64_t t = 0, at = 0; t < tiles; t++) {
            const int64_t rows = height + (t < taller);
            const struct outlet *out = &p->outlet;
            float *y = out->y ? out->y + run * out->run_pitch + at / LANES * out->pixel_pitch : NULL;
#define BODY(n)                                                                                                        \
    blocked_tile(p, n, vectors, p->x + run * p->x_run_pitch + at, p->sums + run * p->sum_run_pitch + at, y, &ahead)
            WITH_CONSTANT(rows, most, BODY)
#undef BODY
            at += rows * LANES;
        }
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
        chunk.outlet.y = s + step >= product->segments ? product->outlet.y : NULL;
#define BODY(n) blocked_chunk(&chunk, n)
        WITH_CONSTANT(chunk.vectors, PANEL, BODY)
#undef BODY
        chunk.accumulate = true;
    }
}

/* ---- Depthwise ---- */

enum { NEIGHBOURS = 3 };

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

/* ---- Planar ---- */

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
