/* The activations, a vector at a time. Each is within 2^-21 max(1, |x|) of the truth and passes NaNs on. */
#ifndef LATHE_CPU_KERNELS_ACTIVATION_H
#define LATHE_CPU_KERNELS_ACTIVATION_H

#include "cpu/kernels/simd.h"

/* e^x for x <= 0, and zero where that would be subnormal. */
INLINE vec decay(vec x) {
    /* Adding the rounder leaves in the low bits the exponent of 2^n, with its bias. */
    const float log2_e = 1.44269504F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F, rounder = 0x1.8p23F + 127;
    const vec shifted = x * log2_e + rounder, n = shifted - rounder, r = x - n * ln2_high - n * ln2_low;
    /* The polynomial of least relative error, 1e-7, for |r| up to half of ln 2. */
    const vec series =
        1 + r * (0.999999702F + r * (0.499991477F + r * (0.166676372F + r * (0.0418981127F + r * 0.0082902899F))));
    return if_below(x, -87, splat(0), series * (vec)((uvec)shifted << 23));
}

INLINE vec silu(vec x) {
    const vec e = decay(-magnitude(x));
    return x * if_below(x, 0, e, splat(1)) / (1 + e);
}

INLINE vec hyperbolic_tangent(vec x) {
    const vec e = decay(-2 * magnitude(x)), square = x * x;
    const vec far = (vec)((ivec)((1 - e) / (1 + e)) | ((ivec)x & INT32_MIN));
    /* Near zero the quotient cancels; the series keeps small results' relative accuracy too. */
    return if_below(square, 0x1p-7F, x + x * square * (square * (2.0F / 15) - 1.0F / 3), far);
}

/* With the tail of the normal distribution by Abramowitz and Stegun's formula 26.2.17. */
INLINE vec gelu(vec x) {
    const vec t = 1 / (1 + 0.2316419F * magnitude(x));
    const float peak = 0.39894228F;
    const vec series = t * (peak * 0.319381530F +
                            t * (peak * -0.356563782F +
                                 t * (peak * 1.781477937F + t * (peak * -1.821255978F + t * (peak * 1.330274429F)))));
    const vec tail = decay(-0.5F * x * x) * series;
    return x * if_below(x, 0, tail, 1 - tail);
}

INLINE void activate(enum lathe_activation activation, float slope, int vectors, vec *x) {
#define EACH UNROLLED for (int v = 0; v < vectors; v++) x[v] =
    switch (activation) {
    case LATHE_RELU: EACH if_below(x[v], 0, splat(0), x[v]); break;
    case LATHE_LEAKY_RELU: EACH if_below(x[v], 0, x[v] * slope, x[v]); break;
    case LATHE_SILU: EACH silu(x[v]); break;
    case LATHE_GELU: EACH gelu(x[v]); break;
    case LATHE_TANH: EACH hyperbolic_tangent(x[v]); break;
    default: break;
    }
#undef EACH
}

#endif
