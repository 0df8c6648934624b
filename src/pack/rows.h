/* Dense weights on their way to a GPU kernel: the order of a row's terms, and the scale that fits it to f16. */
#ifndef LATHE_PACK_ROWS_H
#define LATHE_PACK_ROWS_H

#include "base/arith.h"
#include "plan/solver.h"

/* The order of a sum. Folded taps count as more channels; the others come from a halo. */
enum fold { FOLD_DEPTH, FOLD_HEIGHT, FOLD_ALL };

struct sum_order {
    int64_t fold_h, fold_w; /* taps that are folded on each axis: all, or 1 */
    int64_t terms;          /* folded taps x channels */
    int64_t halo_taps;      /* fragments of weights for each step of terms */
};

struct sum_order lt_sum_order(const struct form *form, enum fold fold);

/* Packed weights start with a scale and a bias for each row of each group, with the rows padded to `padded_rows`. */
struct row_terms {
    float scale, bias;
};

static inline int64_t row_terms_bytes(int64_t groups, int64_t padded_rows) {
    return round_up(groups * padded_rows * (int64_t)sizeof(struct row_terms), BUFFER_ALIGNMENT);
}

/* The power of two that brings the largest finite magnitude to between 2^14 and 2^15, so that f16 keeps the most. */
float lt_row_gain(const float *values, int64_t count);

/* Plain f32: a bias for each of all groups' padded rows, then the same rows for each [channel][tap]. */
struct packing lt_column_packing(const struct task *task, int64_t padded_rows);

#endif
