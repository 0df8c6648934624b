#version 460
// A matmul of two ordinary f16 matrices on NVIDIA's workgroup-wide matrices: the driver divides the tile among the
// subgroups and stages the operands. Here a tile is TILE_H rows by TILE_W positions, RUN deep, unrolled STEPS times.
#extension GL_GOOGLE_include_directive : require
#extension GL_NV_cooperative_matrix2 : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"

ARRAY(Halves, float16_t, 16)

const uint DEPTH = CEIL_DIV(ALL_TAPS * CHANNELS, FRAGMENT_K) * FRAGMENT_K, LAP = RUN * STEPS;
#define Sums coopmat<float, gl_ScopeWorkgroup, TILE_H, TILE_W, gl_MatrixUseAccumulator>

uint group, first_row, first_position;
shared vec2 row_terms[TILE_H];
shared float unscales[TILE_W];

float write_element(const in uint tile_row, const in uint tile_position, const in float sum) {
    Spot spot = nth_output(first_position + tile_position);
    if (spot.exists && first_row + tile_row < args.row_count) {
        uint64_t index = y_index(spot.image, group, args.first_row + first_row + tile_row, flatten(spot.at, extent()));
        write_output(index, unscaled(sum, row_terms[tile_row].x, unscales[tile_position], row_terms[tile_row].y) + residual_at(index));
    }
    return sum;
}

#define MULTIPLY(k, of_weights, of_inputs)                                                                          \
    {                                                                                                               \
        coopmat<float16_t, gl_ScopeWorkgroup, TILE_H, RUN, gl_MatrixUseA> left;                                     \
        coopmat<float16_t, gl_ScopeWorkgroup, RUN, TILE_W, gl_MatrixUseB> right;                                    \
        coopMatLoadTensorNV(left, weights.at, 0, sliceTensorLayoutNV(of_weights, 0, TILE_H, (k) & ~7, RUN));    \
        coopMatLoadTensorNV(right, inputs.at, 0, sliceTensorLayoutNV(of_inputs, 0, TILE_W, (k) & ~7, RUN), transposed); \
        sums = coopMatMulAdd(left, right, sums);                                                                    \
    }

void main() {
    uint index = workgroup_index();
    first_row = take(index, CEIL_DIV(args.row_count, TILE_H)) * TILE_H;
    group = take(index, GROUPS);
    first_position = index * TILE_W;
    uint rows = CEIL_DIV(args.row_count, FRAGMENT_M) * FRAGMENT_M, positions = CEIL_DIV(args.count, FRAGMENT_N) * FRAGMENT_N;
    uint64_t row = uint64_t(group) * rows + first_row, position = uint64_t(group) * positions + first_position;
    uint rows_left = min(rows - first_row, TILE_H), positions_left = min(positions - first_position, TILE_W);
    for (uint i = gl_LocalInvocationID.x; i < rows_left; i += THREADS) row_terms[i] = uintBitsToFloat(load64(args.w + (row + i) * 8));
    for (uint i = gl_LocalInvocationID.x; i < positions_left; i += THREADS) unscales[i] = load_f32(args.extra + (position + i) * 4);
    barrier();

    Halves weights = Halves(args.w + CEIL_DIV(uint64_t(GROUPS) * rows * 8, 256) * 256 + row * DEPTH * 2);
    Halves inputs = Halves(args.x + position * DEPTH * 2);
    tensorViewNV<2, false, 1, 0> transposed = createTensorViewNV(2, false, 1, 0);
    Sums sums = Sums(0);
    uint k = 0;
    // Checking bounds is slow, so only the edges do it.
    if (rows_left == TILE_H && positions_left == TILE_W) {
        tensorLayoutNV<2> whole = setTensorLayoutDimensionNV(createTensorLayoutNV(2), MAX(TILE_H, TILE_W), DEPTH);
        [[dont_unroll]] for (; k + LAP <= DEPTH; k += LAP) UNROLLED(step, STEPS) MULTIPLY(k + step * RUN, whole, whole)
    }
    tensorLayoutNV<2, gl_CooperativeMatrixClampModeConstantNV> clamped = createTensorLayoutNV(2, gl_CooperativeMatrixClampModeConstantNV);
    [[dont_unroll]] for (; k < DEPTH; k += RUN)
        MULTIPLY(k, setTensorLayoutDimensionNV(clamped, rows_left, DEPTH), setTensorLayoutDimensionNV(clamped, positions_left, DEPTH))
    coopMatPerElementNV(sums, sums, write_element);
}
