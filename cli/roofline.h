/* A device's ceilings and the kernels under them, as an SVG figure with logarithmic axes. */
#ifndef LATHE_CLI_ROOFLINE_H
#define LATHE_CLI_ROOFLINE_H

#include <lathe/measure.h>

struct roofline_point {
    const char *name, *solver;
    double gflops, flops_per_byte;
    int colour;
    bool chosen;
};

void roofline_write(const struct lathe_ceilings *ceilings, const struct roofline_point *points, size_t count);

#endif
