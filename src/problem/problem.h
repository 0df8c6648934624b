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

    FAMILIES_FORWARD = FAMILY_DENSE | FAMILY_DEPTHWISE | FAMILY_POINTWISE,
    FAMILIES_CONV = FAMILIES_FORWARD | FAMILY_TRANSPOSED,
    FAMILIES_PRODUCT = FAMILY_MATMUL | FAMILY_MATVEC,
};

enum { MATVEC_MAX_N = 16 };

/* Limits that keep every index product inside int64_t. */
#define MAX_SIZE ((int64_t)INT32_MAX)
#define MAX_ELEMENTS ((int64_t)1 << 40)

/* Validates `given` and copies it with pad_end filled in and every field that has no effect at its default. */
lathe_status lt_problem_canonical(const struct lathe_problem *given, struct lathe_problem *canonical);

/* These take a canonical problem. */
enum family lt_problem_family(const struct lathe_problem *problem);
int64_t lt_problem_out_size(const struct lathe_problem *problem, int axis);
struct lathe_shape lt_problem_shape(const struct lathe_problem *problem);

/* Whether weights packed for one mean the same to the other. */
bool lt_problem_same_weights(const struct lathe_problem *a, const struct lathe_problem *b);

#endif
