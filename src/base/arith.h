/* Integer helpers for sizes, which are int64_t throughout. */
#ifndef LATHE_BASE_ARITH_H
#define LATHE_BASE_ARITH_H

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array)) /* NOLINT(bugprone-sizeof-expression): of pointers too */
#define MIB ((int64_t)1 << 20)

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp64(int64_t value, int64_t low, int64_t high) { return max64(low, min64(value, high)); }
static inline int64_t ceil_div(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
static inline int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }

/* For values that are not negative. Sticks at INT64_MAX, so a chain of products needs one check at its end. */
static inline int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t gcd64(int64_t a, int64_t b) {
    while (b) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
