#version 460
// Adds up the SPLITS partial copies of y at x, always in the same order, and applies the tail. The first has the bias.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"

void main() {
    uint64_t index = uint64_t(workgroup_index()) * THREADS + gl_LocalInvocationID.x;
    if (index >= y_elements()) return;
    float sum = residual_at(index);
    UNROLLED(split, SPLITS) sum += load_f32(args.x + (split * y_elements() + index) * 4);
    write_output(index, sum);
}
