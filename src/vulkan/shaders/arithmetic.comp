#version 460
// Nothing but multiply-adds, on eight independent sums.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

#ifdef MATRIX
#define Sum coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
#define Left coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define STEP(sum) coopMatMulAdd(Left(args.slope), Right(args.slope), sum)
#else
#define Sum vec4
#define STEP(sum) fma(sum, vec4(args.slope), vec4(1))
#endif

void main() {
    Sum sums[8];
    UNROLLED(i, 8) {
        sums[i] = Sum(0);
        UNROLLED(j, sums[i].length()) sums[i][j] = float(gl_LocalInvocationID.x + 8 * j + i);
    }
    for (uint round = 0; round < args.count; round += 8) UNROLLED(j, 8) UNROLLED(i, 8) sums[i] = STEP(sums[i]);
    float total = 0;
    UNROLLED(i, 8) UNROLLED(j, sums[i].length()) total += sums[i][j];
    if (args.y != 0) store_f32(args.y, total); // never, but the compiler cannot know
}
