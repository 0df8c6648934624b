/* The contract between the solvers, which are built once, and the kernels, which are built for each instruction set.
 *
 * Kernels compute on f32 copies in scratch, in one of two layouts:
 *
 *     blocked   [block][y][x][lanes]   a vector holds the channels of one pixel
 *     planar    [channel][y][x]        a vector holds neighbouring pixels of one channel
 *
 * Only the load and store kernels know the caller's types, layout, padding and fused tail. Pitches and offsets in
 * scratch count floats; strides in the caller's tensors count elements. */
#ifndef LATHE_CPU_KERNELS_KERNELS_H
#define LATHE_CPU_KERNELS_KERNELS_H

#include <lathe/lathe.h>

enum {
    CACHE_LINE = 64,
    MAX_LANES = 16,
    FEWEST_TO_TRANSPOSE = 3, /* fewer channels than this are quicker to move one value at a time */
    BLOCKED_ROWS = 12,       /* the most pixels in a tile of registers; more would gain nothing, as each costs a load */
    STRIDED_ROWS = 8,        /* the same where each pixel takes an address register */
    PLANAR_VECTORS = 8,      /* each takes an address register */
    PLANAR_ROWS = 6,         /* the most filters that multiply_planar takes at once */
};

/* ---- From x into scratch ---- */

/* The coordinates first, first + step... on an axis of `size`. Those outside it are padding. */
struct span {
    int64_t first, step, count, size, stride;
};

struct patch {
    const void *data; /* NULL if all of it is zeros */
    enum lathe_type type;
    enum lathe_pad_mode pad_mode;
    int64_t channels, channel_stride;
    struct span y, x;
};

/* Each block takes `depth` channels. Its other lanes, and the channels that the patch lacks, are zero. */
struct blocks {
    float *data;
    int64_t count, depth, block_pitch, pixel_pitch;
};

typedef void load_blocked_kernel(const struct patch *patch, const struct blocks *to);

/* Copies whole rows, as far as `taps` pixels from the last coordinate of patch->x. Channels-last x keeps its order, and
 * so counts as one channel. May write a vector past the end of each row. */
typedef void load_runs_kernel(const struct patch *patch, int64_t taps, float *to, int64_t channel_pitch,
                              int64_t row_pitch);

/* May write a vector past the end of each row. */
typedef void load_planar_kernel(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch);

/* ---- From sums into y ---- */

struct sink {
    void *y;
    const void *residual; /* or NULL */
    enum lathe_type type;
    enum lathe_activation activation;
    float slope;
};

/* A box of y, from element `first`. */
struct box {
    int64_t first;
    int64_t filters, filter_stride, rows, row_stride, pixels, pixel_stride;
    const float *bias; /* of its filters; or NULL */
};

/* Where a box's sums are. `pitch` leads to the next block of filters, or if planar to the next filter. Blocked sums
 * may interleave: pixel i is at position (i + skip) / phases of phase (i + skip) % phases. */
struct sums {
    const float *data;
    int64_t pitch, row_pitch;
    int64_t phases, phase_pitch, skip;
};

typedef void store_blocked_kernel(const struct sink *sink, const struct box *box, const struct sums *sums);
typedef void store_planar_kernel(const struct sink *sink, const struct box *box, const struct sums *sums);

/* ---- Products ---- */

struct outlet;
typedef void pour_pixels_kernel(const struct outlet *outlet, int64_t index, const float *sums, int64_t pitch,
                                int64_t pixels);

/* Channels-last y that takes each tile of sums as soon as it is done, so that writing goes on beside the arithmetic. */
struct outlet {
    const struct sink *sink;
    pour_pixels_kernel *pour; /* NULL if the registers can be stored as they are, with the bias */
    const float *bias;        /* or NULL */
    int64_t first, filters, pixel_stride, run_stride;
};

/* sums[v][pixel][lane] (+)= x[offset[s] + pixel * lanes + i] * w[s][i][v][lane], over segments s and i < depth.
 * The pixels come in `runs` of `length`. */
struct blocked_product {
    const float *x, *w;
    const int32_t *offset;
    int64_t segments, depth;
    int64_t runs, length, x_run_pitch, sum_run_pitch;
    float *sums;
    int64_t vectors, sum_pitch; /* at most a panel */
    bool accumulate;
    /* Only multiply_blocked heeds these. */
    struct outlet outlet; /* if it has a sink, the result goes there */
    int64_t pixel_stride; /* of x, in place of `lanes`; or zero */
    bool x_is_far;        /* with such a stride: x is the caller's own, and one segment */
};

/* How many pixels it takes at once. */
static inline __attribute__((always_inline)) int blocked_rows(int64_t vectors, int64_t panel, bool strided) {
    const int64_t fit = panel * PLANAR_ROWS / vectors, most = strided ? STRIDED_ROWS : BLOCKED_ROWS;
    return (int)(fit < most ? fit : most);
}

typedef void multiply_blocked_kernel(const struct blocked_product *product);

/* sums[row][v][lane] (+)= w[t][row] * x[start[v] + offset[t] + lane], over terms t. */
struct planar_product {
    const float *x, *w;
    const float *bias; /* what the rows start from, or NULL */
    const int32_t *offset, *start;
    int64_t terms, rows, vectors;
    int64_t retreat; /* the last vector starts so much earlier, in x and in the sums. Not with `accumulate` */
    float *sums;
    int64_t sum_pitch;
    bool accumulate;
};

/* How many vectors it takes at once. */
static inline int planar_vectors(int64_t rows, int64_t panel) {
    return (int)(rows == 1 ? PLANAR_VECTORS : rows <= 3 ? panel * 3 / 2 : panel);
}

typedef void multiply_planar_kernel(const struct planar_product *product);

/* sums[pixel][lane] = x[offset[s] + pixel * lanes + lane] * w[s][lane], over segments s: no lane meets another. */
typedef void multiply_depthwise_kernel(const struct blocked_product *product);

enum { NEIGHBOURS = 3 };

/* Up to that many taps that read neighbouring pixels of a window, and so share their loads. */
struct neighbours {
    int32_t offset, tap, taps;
};

/* The depthwise product for one run of channels-last x, from where it is straight to the box of y. In place of a window
 * there is a table with the address of each of its pixels. w is [block][tap][lane]. */
struct indirect_product {
    enum lathe_type type;
    const void *const *pixels;
    const float *w;
    const struct neighbours *neighbours;
    int64_t count, taps;
    int64_t period;  /* from a tap to its neighbour */
    bool far;        /* the tensors are not in the core's own caches */
    int64_t fetched; /* pixels of x to fetch ahead for each output */
    const struct sink *sink;
};

enum { INDIRECT_PIXELS = 4 }; /* the table must serve a run that is rounded up to a multiple of this */

typedef void multiply_indirect_kernel(const struct indirect_product *product, const struct box *box);

/* ---- Winograd's transforms, along one axis ---- */

enum { MAX_POINTS = 10, MAX_PAIRS = (MAX_POINTS - 1) / 2 };

/* The points are pairs +root, -root; then infinity; then, if their number is even, zero. */
struct transform {
    int64_t points, outputs;
    float all[MAX_PAIRS]; /* the product of z - root^2 over the pairs, lowest power first, less its top 1 */
    float others[MAX_PAIRS][MAX_PAIRS]; /* likewise, over all pairs but one */
    float power[MAX_POINTS][MAX_PAIRS]; /* of the roots */
};

/* Three nested loops, the innermost first, around a transform of vectors that are `step` apart. */
struct sweep {
    int64_t count[3];
    struct side {
        float *data;
        int64_t step, pitch[3];
    } from, to;
};

typedef void transform_kernel(const struct transform *transform, const struct sweep *sweep);

/* to[(i * points_x + j) * point_pitch] = the sum of along_y[i][y] * along_x[j][x] * taps[y * row_pitch + x *
 * tap_pitch], for a vector of filters. It is summed in f64, so the weights are rounded only once. */
struct weight_transform {
    int64_t points_y, points_x;
    double along_y[MAX_POINTS][MAX_POINTS], along_x[MAX_POINTS][MAX_POINTS];
    int64_t row_pitch, tap_pitch;
};

typedef void transform_weights_kernel(const struct weight_transform *transform, const float *taps, int64_t height,
                                      int64_t width, float *to, int64_t point_pitch);

/* ---- Products that stream the weights past a few rows of x ---- */

/* sums[row][lane] = x[row] . w[lane], for up to a vector of filters. */
struct row_product {
    enum lathe_type type; /* of w */
    const void *x, *w;
    int64_t rows, k, filters;
    float *sums;
};

/* For multiply_rows, x is f32 with each row padded by zeros to whole vectors, and w is as the caller has it. For
 * multiply_quantised, they are what `quantise` and `repack` make. multiply_decoded takes f32 x and repacked w. */
typedef void multiply_rows_kernel(const struct row_product *product);

enum { ROUNDED_BLOCK_BYTES = 48 }; /* what 32 values of x take when quantised */

/* Rounds `rows` rows of k values of x to eight bits, for weights of type `w_type`. The memory bus would
 * be idle meanwhile, so it starts on fetching `w`. */
typedef void quantise_kernel(const void *x, enum lathe_type x_type, int64_t rows, int64_t k, enum lathe_type w_type,
                             const void *w, void *to);

/* Interleaves up to a vector of rows of a quantised matrix, and pads them with zeros. No padding row's sum is kept. */
struct quant_matrix;
typedef void repack_kernel(const struct quant_matrix *matrix, int64_t row, int64_t rows, void *to);

enum { QUANTISED_UNIT = 256 };

/* Decodes `count` values of those rows, from a multiple of QUANTISED_UNIT on, as to[value * pitch + row]. */
typedef void dequantise_kernel(const struct quant_matrix *matrix, int64_t row, int64_t rows, int64_t first,
                               int64_t count, float *to, int64_t pitch);

/* What each row takes when repacked. */
static inline int64_t repacked_row_bytes(enum lathe_type type, int64_t k) {
    switch (type) {
    case LATHE_Q4_0: return k / 32 * 18;
    case LATHE_Q5_0: return k / 32 * 22;
    case LATHE_Q8_0: return k / 32 * 34;
    case LATHE_Q4_K: return k / 256 * 148;
    case LATHE_Q6_K: return k / 256 * 210;
    default: return k / 32 * 20;
    }
}

/* ---- Maps ---- */

/* f(x) = (x - centre) * factor; or with a rate, factor * e^((x - centre) * rate). */
struct curve {
    float centre, factor, rate;
};

/* The curve that normalises `count` values of x, for a group_norm or a softmax. */
typedef struct curve fit_kernel(const struct lathe_problem *problem, const void *x, int64_t first, int64_t count);

/* Element i is at first + i * step. */
struct strand {
    const void *data; /* or NULL */
    enum lathe_type type;
    int64_t first, step;
};

/* y[first + i] = f(x[i / repeat]) * w[i] + bias[i], and then the sink's tail. */
struct mapping {
    struct strand x, w, bias;
    struct curve curve;
    int64_t first, count, repeat;
};

typedef void map_kernel(const struct sink *sink, const struct mapping *mapping);

/* ---- Ceilings ---- */

/* Does nothing but multiply and add, and returns how many operations that was. */
typedef double spin_kernel(int64_t rounds);

/* Reads `bytes`, a multiple of 4 KiB, as that many interleaved streams. */
typedef void read_kernel(const void *data, int64_t bytes, int64_t streams);

struct kernels {
    int64_t lanes;
    int64_t panel; /* vectors of filters that fill the registers */
    load_blocked_kernel *load_blocked;
    load_runs_kernel *load_runs;
    load_planar_kernel *load_planar;
    store_blocked_kernel *store_blocked;
    store_planar_kernel *store_planar;
    pour_pixels_kernel *pour_pixels;
    multiply_blocked_kernel *multiply_blocked;
    multiply_planar_kernel *multiply_planar;
    multiply_depthwise_kernel *multiply_depthwise;
    multiply_indirect_kernel *multiply_indirect;
    multiply_rows_kernel *multiply_rows, *multiply_decoded;
    transform_kernel *transform_input, *transform_output;
    transform_weights_kernel *transform_weights;
    quantise_kernel *quantise;
    repack_kernel *repack;
    dequantise_kernel *dequantise;
    fit_kernel *fit;
    map_kernel *map;
    spin_kernel *spin;
    read_kernel *read;
};

/* The one kernel that has builds for integer dot products as well, so it is chosen apart from the table. */
multiply_rows_kernel lt_cpu_multiply_quantised_portable, lt_cpu_multiply_quantised_avx2,
    lt_cpu_multiply_quantised_avx2_vnni, lt_cpu_multiply_quantised_avx512, lt_cpu_multiply_quantised_avx512_vnni,
    lt_cpu_multiply_quantised_neon, lt_cpu_multiply_quantised_neon_dot;

extern const struct kernels lt_cpu_kernels_portable, lt_cpu_kernels_avx2, lt_cpu_kernels_avx512, lt_cpu_kernels_neon;

/* ---- Dot products of bf16 ---- */

/* Here each float of the window and of the weights stands for two neighbouring channels, as bf16. */
struct pair_kernels {
    load_blocked_kernel *load;
    multiply_blocked_kernel *multiply;
};

load_blocked_kernel lt_cpu_load_blocked_avx512_bf16;
multiply_blocked_kernel lt_cpu_multiply_blocked_avx512_bf16;

/* ---- AMX ---- */

enum { AMX_ROWS = 16 };

struct amx_kernels {
    /* Turns two arrays of f32 into the high and the low bf16 parts of both, in place: each word of `first` ends up
     * with the two high parts, and each word of `second` with the two low ones. */
    void (*split)(float *first, float *second, int64_t floats);
    /* Takes pairs of full segments that have been split, and one run, whose length it rounds up to AMX_ROWS. */
    multiply_blocked_kernel *multiply;
    spin_kernel *spin;
};

extern const struct amx_kernels lt_cpu_amx_kernels;

#endif
