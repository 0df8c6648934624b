#version 460
// Any convolution, with no shared memory and no matrix cores: a thread computes TEAM_M rows at RUN positions straight
// from the cache. It is the fastest way when sums are short, as in depthwise layers and first layers.
//
// w is f32: a bias for each of all groups' padded rows, then the same rows for each [channel][tap].
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"

const uint ROW_BLOCKS = CEIL_DIV(ROWS, TEAM_M), ALL_ROWS = GROUPS * ROW_BLOCKS * TEAM_M;
// A run goes where it does not part neighbouring lanes: down a planar image, or along the width with channels last.
// Then its taps overlap, and the compiler loads each input once. A planar signal is cut into RUN parts instead.
const bool RUNS_DOWN = IS_PLANAR && RANK > 1, SPREAD = IS_PLANAR && RANK == 1;

float sums[RUN][TEAM_M], weights[TEAM_M];

void load_weights(uint64_t index, uint block) {
    uint64_t address = args.w + (index * ALL_ROWS + block * TEAM_M) * 4;
    if (TEAM_M % 4 != 0) UNROLLED(m, TEAM_M) weights[m] = load_f32(address + 4 * m);
    else UNROLLED(piece, TEAM_M / 4) {
        vec4 four = uintBitsToFloat(load128(address + 16 * piece));
        UNROLLED(m, 4) weights[(4 * piece + m) % TEAM_M] = four[m];
    }
}

void main() {
    ivec3 run_shape = ivec3(1, RUNS_DOWN ? RUN : 1, RUNS_DOWN ? 1 : RUN), runs = CEIL_DIV(out_size(), run_shape);
    uint image = workgroup_index() * THREADS + gl_LocalInvocationID.x, block, run;
    if (IS_PLANAR) run = take(image, volume(runs));
    block = take(image, GROUPS * ROW_BLOCKS);
    if (!IS_PLANAR) run = take(image, volume(runs));
    if (image >= args.batch) return;
    uint group = block / ROW_BLOCKS, first_row = block % ROW_BLOCKS * TEAM_M;
    ivec3 first = unflatten(run, runs) * (SPREAD ? ivec3(1) : run_shape);
    ivec3 onward = ivec3(0, RUNS_DOWN ? 1 : 0, RUNS_DOWN ? 0 : SPREAD ? runs.z : 1);
    ivec3 origin = first * AXES(STRIDE) - padding();

    load_weights(0, block);
    UNROLLED(r, RUN) UNROLLED(m, TEAM_M) sums[r][m] = weights[m];

    const uint TAPS_AT_ONCE = UNROLL_TAPS ? ALL_TAPS : 1;
    [[dont_unroll]] for (uint first_tap = 0; first_tap < ALL_TAPS; first_tap += TAPS_AT_ONCE)
    [[dont_unroll]] for (uint first_channel = 0; first_channel < CHANNELS; first_channel += STEPS)
    UNROLLED(c, STEPS) UNROLLED(t, TAPS_AT_ONCE) {
        uint channel = first_channel + c, tap_index = UNROLL_TAPS ? t : first_tap, unused;
        ivec3 tap = unflatten(tap_index, AXES(TAPS));
        load_weights(1 + uint64_t(channel) * ALL_TAPS + tap_index, block);
        UNROLLED(r, RUN) {
            uint pixel;
            bool found = find_pixel(origin + (onward * int(r) * AXES(STRIDE) + tap * AXES(DILATION)), pixel);
            // Always loading leaves no branch to stop the compiler from merging equal loads.
            float loaded = load_number(X_TYPE, x_address(image, group, channel, pixel)), value = found ? loaded : 0;
            UNROLLED(m, TEAM_M)
                if (!SKIP_HOLES || find_kernel_index((first_row + m) % ALL_PHASES, tap, unused))
                    sums[r][m] = fma(weights[m], value, sums[r][m]);
        }
    }

    UNROLLED(r, RUN) UNROLLED(m, TEAM_M) {
        ivec3 at = first + onward * int(r);
        uint row = first_row + m, pixel;
        if (!find_output(at, row % ALL_PHASES, pixel) || !within(at, out_size()) || (ROWS % TEAM_M != 0 && row >= ROWS)) continue;
        uint64_t index = y_index(image, group, row / ALL_PHASES, pixel);
        write_output(index, sums[r][m] + residual_at(index));
    }
}
