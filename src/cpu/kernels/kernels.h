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
    PLANAR_ROWS = 6, /* the most filters that multiply_planar takes at once */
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
};

typedef void multiply_blocked_kernel(const struct blocked_product *product);

/* sums[row][v][lane] (+)= w[t][row] * x[start[v] + offset[t] + lane], over terms t. */
struct planar_product {
    const float *x, *w;
    const int32_t *offset, *start;
    int64_t terms, rows, vectors;
    float *sums;
    int64_t sum_pitch;
    bool accumulate;
};

typedef void multiply_planar_kernel(const struct planar_product *product);

/* ---- Ceilings ---- */

/* Does nothing but multiply and add, and returns how many operations that was. */
typedef double spin_kernel(int64_t rounds);

/* Reads `bytes`, a multiple of 4 KiB, as that many interleaved streams. */
typedef void read_kernel(const void *data, int64_t bytes, int64_t streams);

struct kernels {
    int64_t lanes;
    int64_t panel; /* vectors of filters that fill the registers */
    load_blocked_kernel *load_blocked;
    load_planar_kernel *load_planar;
    store_blocked_kernel *store_blocked;
    store_planar_kernel *store_planar;
    multiply_blocked_kernel *multiply_blocked;
    multiply_planar_kernel *multiply_planar;
    spin_kernel *spin;
    read_kernel *read;
};

extern const struct kernels lt_cpu_kernels_portable, lt_cpu_kernels_avx2, lt_cpu_kernels_avx512, lt_cpu_kernels_neon;

#endif
