/* The accuracy contract of docs/accuracy.md, as numbers. */
#include "base/number.h"
#include "problem/problem.h"
#include "reference/reference.h"

#include <math.h>

static bool is_exact(const struct lathe_problem *problem) {
    return problem->precision == LATHE_EXACT || op_is_map(problem->op);
}

static double ulp_of(enum lathe_type type, double value) {
    const int fraction_bits = type == LATHE_F32 ? 23 : type == LATHE_F16 ? 10 : 7;
    const double least_normal = type == LATHE_F16 ? 0x1p-14 : 0x1p-126;
    return ldexp(1, ilogb(fmax(fabs(value), least_normal)) - fraction_bits);
}

double lt_reference_tolerance(const struct lathe_problem *problem, const struct sum *sum, double largest_x) {
    double bound = (double)(sum->terms + 8) * 0x1p-23 * sum->magnitude;
    if (!is_exact(problem)) {
        bound += 0x1p-9 * sum->magnitude + 0x1p-16 * largest_x * sum->weights;
        if (type_is_quantised(problem->w_type)) bound += sum->block_slack;
    }
    /* No activation is steeper than 1.13, unless the caller asks for a steeper slope. */
    bound *= problem->activation == LATHE_LEAKY_RELU ? fmax(1.13, fabsf(problem->slope)) : 1.13;
    if (problem->activation >= LATHE_SILU) bound += 0x1p-20 * fmax(1, fabs(sum->value));
    return bound + ulp_of(problem->y_type, lt_reference_activate(problem, sum->value));
}

double lt_reference_rms_limit(const struct lathe_problem *problem) {
    if (is_exact(problem)) return 1e-5;
    return type_is_quantised(problem->w_type) ? 1e-2 : 1e-3;
}
