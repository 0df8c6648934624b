#include "cpu/kernels/simd.h"

const struct kernels KERNEL(kernels) = {
    .lanes = LANES,
    .panel = PANEL,
    .load_blocked = KERNEL(load_blocked),
    .load_planar = KERNEL(load_planar),
    .store_blocked = KERNEL(store_blocked),
    .store_planar = KERNEL(store_planar),
    .multiply_blocked = KERNEL(multiply_blocked),
    .multiply_planar = KERNEL(multiply_planar),
    .spin = KERNEL(spin),
    .read = KERNEL(read),
};
