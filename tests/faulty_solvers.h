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
    FAILS_ONE_RUN_IN_TEN,
    FAILS_WHEN_TIMED,
    DOES_NOT_BUILD,
    LOSES_THE_DEVICE,
    IS_KILLED,      /* as after a crash or a hang */
    IS_INTERRUPTED, /* by Ctrl-C */
    ALL_FAULTS,
};

/* Of a candidate in a survey that repeats nothing, for a problem with an activation. */
enum { VERIFYING_RUNS = 5 };

/* Gives a CPU device these in place of its own. */
void use_faulty_solvers(struct lathe_device *device);

/* How often each kernel has run. */
extern int fault_runs[ALL_FAULTS];

/* How often `sound` has been asked for all its configurations. */
extern int searches;

/* The length of the input that a kernel last ran on. */
extern int64_t last_length;

/* `faulty` offers this fault alone, if it is not NO_FAULT. Those after FAULT_COUNT are offered in no other way. */
extern enum fault only_fault;

#endif
