/* The activations, a vector at a time. Each is within 2^-21 max(1, |x|) of the truth and passes NaNs on. */
#ifndef LATHE_CPU_KERNELS_ACTIVATION_H
#define LATHE_CPU_KERNELS_ACTIVATION_H

#include "cpu/kernels/simd.h"

/* e^x for x <= 0, and zero where that would be subnormal. */
INLINE vec decay(vec x) {
    const float log2_e = 1.44269504F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F, rounder = 0x1.8p23F;
    const vec shifted = x * log2_e + rounder, n = shifted - rounder, r = x - n * ln2_high - n * ln2_low;
    vec series = splat(1.0F / 5040);
    series = series * r + 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    series = series * r + 1;
    series = series * r + 1;
    return choose(x < -87, splat(0), series * (vec)(((uvec)shifted + 127) << 23));
}

INLINE vec silu(vec x) {
    const vec e = decay(-magnitude(x));
    return x * choose(x < 0, e, splat(1)) / (1 + e);
}

INLINE vec hyperbolic_tangent(vec x) {
    const vec e = decay(-2 * magnitude(x)), square = x * x;
    const vec far = (vec)((ivec)((1 - e) / (1 + e)) | ((ivec)x & INT32_MIN));
    /* Near zero the quotient cancels; the series keeps small results' relative accuracy too. */
    return choose(square < 0x1p-7F, x + x * square * (square * (2.0F / 15) - 1.0F / 3), far);
}

/* With the tail of the normal distribution by Abramowitz and Stegun's formula 26.2.17. */
INLINE vec gelu(vec x) {
    const vec t = 1 / (1 + 0.2316419F * magnitude(x));
    const vec series =
        t * (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
    const vec tail = 0.39894228F * decay(-0.5F * x * x) * series;
    return x * choose(x < 0, tail, 1 - tail);
}

INLINE vec activate(enum lathe_activation activation, float slope, vec x) {
    switch (activation) {
    case LATHE_RELU: return choose(x < 0, splat(0), x);
    case LATHE_LEAKY_RELU: return choose(x < 0, x * slope, x);
    case LATHE_SILU: return silu(x);
    case LATHE_GELU: return gelu(x);
    case LATHE_TANH: return hyperbolic_tangent(x);
    default: return x;
    }
}

#endif
