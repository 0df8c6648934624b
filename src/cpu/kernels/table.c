#include "cpu/kernels/simd.h"

const struct kernels KERNEL(kernels) = {
    .lanes = LANES,
    .panel = PANEL,
    .load_blocked = KERNEL(load_blocked),
    .load_runs = KERNEL(load_runs),
    .load_planar = KERNEL(load_planar),
    .store_blocked = KERNEL(store_blocked),
    .store_planar = KERNEL(store_planar),
    .multiply_blocked = KERNEL(multiply_blocked),
    .multiply_planar = KERNEL(multiply_planar),
    .multiply_depthwise = KERNEL(multiply_depthwise),
    .multiply_rows = KERNEL(multiply_rows),
    .transform_input = KERNEL(transform_input),
    .transform_output = KERNEL(transform_output),
    .quantise = KERNEL(quantise),
    .repack = KERNEL(repack),
    .dequantise = KERNEL(dequantise),
    .fit = KERNEL(fit),
    .map = KERNEL(map),
    .spin = KERNEL(spin),
    .read = KERNEL(read),
};
