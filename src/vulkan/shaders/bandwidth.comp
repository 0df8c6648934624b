#version 460
// Reads `count` cells of 16 bytes at x with `batch` workgroups. Given y instead, it fills that with noise.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

void main() {
    uint first = workgroup_index() * THREADS + gl_LocalInvocationID.x, step = args.batch * THREADS;
    if (args.x == 0) {
        for (uint i = first; i < args.count; i += step) {
            uvec4 noise = (4 * i + uvec4(0, 1, 2, 3)) * 0x9e3779b1;
            store128(args.y + uint64_t(i) * 16, (noise ^ noise >> 15) * 0x85ebca6b);
        }
        return;
    }
    uvec4 all_bits = uvec4(0);
    for (uint i = first; i < args.count; i += 4 * step) {
        uvec4 cells[4];
        UNROLLED(j, 4) cells[j] = i + j * step < args.count ? load128(args.x + uint64_t(i + j * step) * 16) : uvec4(0);
        UNROLLED(j, 4) all_bits ^= cells[j];
    }
    // Never, but only the data can tell, so the loads stay.
    if (all_bits == uvec4(1, 2, 3, 4) && args.y != 0) store128(args.y, all_bits);
}
