/* Toom-Cook convolution along one axis, which is what Winograd's algorithm nests.
 *
 * With n points, m outputs of a kernel of n - m + 1 taps take n multiplications. A longer kernel is cut into chunks of
 * m taps. Each chunk then reads the transformed input of the next tile, so the chunks share one input transform, and
 * their sum needs one output transform. */
#ifndef LATHE_CPU_TOOM_H
#define LATHE_CPU_TOOM_H

#include "cpu/kernels/kernels.h"

/* Whether the rounding errors of these points, nested, stay inside the `fast` contract even for a kernel of one tap
 * whose input is zero among large neighbours. That allows F(4x5, 3x3) and F(8, 3), but not F(6x6, 3x3). */
bool lt_cpu_toom_is_accurate(int64_t points_y, int64_t points_x);

struct toom {
    int64_t points, outputs, chunks;
};

/* The way to use `points` that takes the fewest multiplications; `outputs` is 0 if there is none. One point is no
 * transform at all, and needs a kernel of one tap. */
struct toom lt_cpu_toom(int64_t points, int64_t taps, bool may_chunk);

/* How many inputs the first output of a tile is followed by in all, as a kernel of that many taps would read. */
static inline int64_t toom_reach(const struct toom *toom) {
    return (toom->chunks - 2) * toom->outputs + toom->points + 1;
}

struct transform lt_cpu_toom_transform(const struct toom *toom);

/* weight[point][tap] is what a tap of a chunk adds to the transformed kernel. */
void lt_cpu_toom_weights(const struct toom *toom, double weight[MAX_POINTS][MAX_POINTS]);

#endif
