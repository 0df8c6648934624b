/* The blocked product on Intel's tile unit, which multiplies bf16. With each operand as a high and a low part, three
 * products (all but low times low) keep 16 bits and the whole range of f32. */
#include "cpu/kernels/simd.h"

static void split(float *first, float *second, int64_t floats) {
    const uint32_t top = 0xffff0000, half = 0x8000;
    for (int64_t i = 0; i < floats; i += LANES) {
        /* The high part is cut off, not rounded, so that it cannot overflow. */
        const vec a = load(first + i), b = load(second + i);
        const uvec a_high = (uvec)a & top, b_high = (uvec)b & top;
        const uvec a_low = (uvec)(a - (vec)a_high) + half, b_low = (uvec)(b - (vec)b_high) + half;
        store(first + i, (vec)(a_high >> 16 | b_high));
        store(second + i, (vec)(a_low >> 16 | (b_low & top)));
    }
}

/* Tiles 0 to 3 are a square of sums, 4 and 5 its two rows of x, and 6 and 7 its two columns of w. */
static void configure(void) {
    static const struct {
        _Alignas(CACHE_LINE) uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&config);
}

/* Tile numbers must be literals. Says `action(tile, row, column)` for each tile of sums that the square has. */
#define EACH_SUM(action)                                                                                               \
    do {                                                                                                               \
        action(0, 0, 0);                                                                                               \
        if (wide) action(1, 0, 1);                                                                                     \
        if (tall) action(2, 1, 0);                                                                                     \
        if (wide && tall) action(3, 1, 1);                                                                             \
    } while (0)
#define SUMS_AT(row, column) (sums + (row)*TILE_FLOATS + (column)*p->sum_pitch)
#define LOAD_SUM(tile, row, column) _tile_loadd(tile, SUMS_AT(row, column), CACHE_LINE)
#define STORE_SUM(tile, row, column) _tile_stored(tile, SUMS_AT(row, column), CACHE_LINE)
#define ZERO_SUM(tile, row, column) _tile_zero(tile)

enum { TILE_FLOATS = AMX_ROWS * LANES };

INLINE void load_x(bool tall, const float *x) {
    _tile_loadd(4, x, CACHE_LINE);
    if (tall) _tile_loadd(5, x + TILE_FLOATS, CACHE_LINE);
}

/* The weights pass through once for each square, so they are kept from pushing x out of the first cache. */
INLINE void load_w(bool wide, const float *w, int64_t row_bytes) {
    _tile_stream_loadd(6, w, row_bytes);
    if (wide) _tile_stream_loadd(7, w + LANES, row_bytes);
}

INLINE void add_products(bool tall, bool wide) {
    _tile_dpbf16ps(0, 4, 6);
    if (wide) _tile_dpbf16ps(1, 4, 7);
    if (tall) _tile_dpbf16ps(2, 5, 6);
    if (wide && tall) _tile_dpbf16ps(3, 5, 7);
}

struct lookahead {
    const char *at;
    int64_t lines; /* for each pair of segments */
};

INLINE void square(const struct blocked_product *p, bool tall, bool wide, const float *x, const float *w, float *sums,
                   struct lookahead *ahead) {
    const int64_t row_bytes = p->vectors * CACHE_LINE, segment = p->vectors * TILE_FLOATS;
    if (p->accumulate)
        EACH_SUM(LOAD_SUM);
    else
        EACH_SUM(ZERO_SUM);
    for (int64_t s = 0; s < p->segments; s += 2, w += 2 * segment) {
        load_x(tall, x + p->offset[s]);
        load_w(wide, w + segment, row_bytes);
        add_products(tall, wide);
        load_w(wide, w, row_bytes);
        add_products(tall, wide);
        load_x(tall, x + p->offset[s + 1]);
        add_products(tall, wide);
        for (int64_t line = 0; line < ahead->lines; line++, ahead->at += CACHE_LINE) prefetch_far(ahead->at);
    }
    EACH_SUM(STORE_SUM);
}

static void multiply(const struct blocked_product *p) {
    const int64_t squares = ceil_div(p->length, 2 * (int64_t)AMX_ROWS) * ceil_div(p->vectors, 2);
    struct lookahead ahead = {(const char *)(p->w + p->segments * p->vectors * TILE_FLOATS),
                              min64(ceil_div(2 * p->vectors * AMX_ROWS, squares), AMX_ROWS)};
    configure();
    __asm__ volatile("" ::: "memory"); /* some compilers do not know that tile loads read memory */
    for (int64_t row = 0; row < p->length; row += 2 * (int64_t)AMX_ROWS)
        for (int64_t v = 0; v < p->vectors; v += 2)
            square(p, row + AMX_ROWS < p->length, v + 1 < p->vectors, p->x + row * LANES, p->w + v * LANES,
                   p->sums + row * LANES + v * p->sum_pitch, &ahead);
    _tile_release();
}

static double spin(int64_t rounds) {
    configure();
    for (int64_t round = 0; round < rounds; round++) add_products(true, true);
    _tile_release();
    return 4 * 2.0 * TILE_FLOATS * 2 * LANES * (double)rounds;
}

const struct amx_kernels lt_cpu_amx_kernels = {split, multiply, spin};
