/* Two solvers for the CPU that run `conv` on one axis, planar and in f32, with no bias, stride, groups or batch.
 * `sound` is right. `faulty` has a configuration for each fault, and its estimate is the better one. */
#ifndef LATHE_TESTS_FAULTY_SOLVERS_H
#define LATHE_TESTS_FAULTY_SOLVERS_H

#include "plan/solver.h"

enum fault {
    NO_FAULT,
    SKIPS_AN_EDGE,
    DROPS_ONE_TERM, /* of one output */
    WRITES_NOTHING,
    WRITES_AFTER_Y,
    WRITES_BEFORE_Y,
    WRITES_AFTER_SCRATCH,
    READS_AFTER_X,
    ADDS_TO_OLD_Y,
    SUMS_IN_F16,
    ROUNDS_X_TO_F16,  /* with no guard for its range */
    ROUNDS_X_TO_BF16, /* within the bounds: only the RMS limit shows it */
    FORGETS_THE_ACTIVATION,
    FAULT_COUNT,
};

extern const struct solver *const faulty_solvers[];

/* How often each kernel has run. */
extern int fault_runs[FAULT_COUNT];

#endif
