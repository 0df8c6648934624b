#version 460
// Reports which element of a left operand each lane holds, by loading a matrix whose values are their own indices.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

shared float16_t indices[256];

void main() {
    for (uint i = gl_SubgroupInvocationID; i < 256; i += LANES) indices[i] = float16_t(i);
    barrier();
    coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA> weights;
    coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB> inputs;
    coopMatLoad(weights, indices, 0, FRAGMENT_K, gl_CooperativeMatrixLayoutRowMajor);
    uint count = weights.length();
    store64(args.y, uvec2(count, inputs.length()));
    if (count <= 64) UNROLLED(i, count) store32(args.y + 8 + (gl_SubgroupInvocationID * count + i) * 4, uint(weights[i]));
}
