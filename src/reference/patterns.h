/* Test data, made to show one kind of fault each. */
#ifndef LATHE_REFERENCE_PATTERNS_H
#define LATHE_REFERENCE_PATTERNS_H

#include "reference/reference.h"

#include <lathe/measure.h>

enum pattern {
    /* Small whole numbers, none of x or dense w zero: every sum is exact, so one dropped term shows. */
    PATTERN_INTEGERS,
    /* Uniform reals, with weights that keep y about as large as x. */
    PATTERN_RANDOM,
    /* Far beyond f16's range, or just inside it. The magnitude changes along x, between items and between filters. */
    PATTERN_HUGE,
    PATTERN_TINY,
    PATTERN_COUNT,
};

/* Fills the whole of one tensor, in the type that the problem gives it. */
void lt_pattern_fill(const struct reference *r, enum pattern pattern, enum lathe_tensor tensor, uint64_t seed,
                     void *data);

#endif
