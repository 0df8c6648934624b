/* Validating a problem and naming its kind. */
#ifndef LATHE_PROBLEM_PROBLEM_H
#define LATHE_PROBLEM_PROBLEM_H

#include <lathe/lathe.h>

/* Bits, so that a solver can list those that it is meant for. */
enum family {
    FAMILY_DENSE = 1 << 0, /* a convolution that is none of the next three; it may have groups */
    FAMILY_DEPTHWISE = 1 << 1,
    FAMILY_POINTWISE = 1 << 2,
    FAMILY_TRANSPOSED = 1 << 3,
    FAMILY_MATMUL = 1 << 4,
    FAMILY_MATVEC = 1 << 5, /* a matmul with n of at most MATVEC_MAX_N: reading w is the work */
    FAMILY_MAP = 1 << 6,    /* elementwise, copy and upscale */
    FAMILY_NORM = 1 << 7,   /* group_norm and softmax: maps that first need statistics of x */

    FAMILIES_FORWARD = FAMILY_DENSE | FAMILY_DEPTHWISE | FAMILY_POINTWISE,
    FAMILIES_CONV = FAMILIES_FORWARD | FAMILY_TRANSPOSED,
    FAMILIES_PRODUCT = FAMILY_MATMUL | FAMILY_MATVEC,
};

enum { MATVEC_MAX_N = 16 };

/* Limits that keep every index product inside int64_t. */
#define MAX_SIZE ((int64_t)INT32_MAX)
#define MAX_ELEMENTS ((int64_t)1 << 40)

static inline bool op_is_map(enum lathe_op op) { return op >= LATHE_ELEMENTWISE; }

/* Whether y's elements lie elsewhere than those of x that they come from. */
static inline bool op_rearranges(enum lathe_op op) { return op == LATHE_COPY || op == LATHE_UPSCALE; }

/* Validates `given` and copies it with pad_end filled in and every field that has no effect at its default. */
lathe_status lt_problem_canonical(const struct lathe_problem *given, struct lathe_problem *canonical);

/* These take a canonical problem. */
enum family lt_problem_family(const struct lathe_problem *problem);
int64_t lt_problem_out_size(const struct lathe_problem *problem, int axis);
struct lathe_shape lt_problem_shape(const struct lathe_problem *problem);

/* The elements of a map's x, from the first that it reads to the last. Sticks at a number over MAX_ELEMENTS. */
int64_t lt_problem_map_reach(const struct lathe_problem *problem);

/* How many neighbouring elements of a group_norm's or a softmax's x share their statistics. */
int64_t lt_problem_span(const struct lathe_problem *problem);

/* Whether weights packed for one mean the same to the other. */
bool lt_problem_same_weights(const struct lathe_problem *a, const struct lathe_problem *b);

#endif
