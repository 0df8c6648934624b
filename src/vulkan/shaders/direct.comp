#version 460
// Any convolution, with no shared memory and no matrix cores: a thread computes TEAM_M rows at RUN positions straight
// from the cache. It is the fastest way when sums are short, as in depthwise layers and first layers.
//
// w is f32: a bias for each of all groups' padded rows, then the same rows for each [channel][tap].
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"

const uint ROW_BLOCKS = CEIL_DIV(ROWS, TEAM_M), ALL_ROWS = GROUPS * ROW_BLOCKS * TEAM_M, TERMS = CHANNELS * ALL_TAPS;
const uint TAPS_AT_ONCE = UNROLL_TAPS ? ALL_TAPS : 1;
// A run goes where it does not part neighbouring lanes: down a planar image, or along the width with channels last.
// Then its taps overlap, and the compiler loads each input once. With SPREAD, a planar signal is cut into RUN parts instead.
const bool RUNS_DOWN = IS_PLANAR && RANK > 1;

uint image, group, first_row;
ivec3 first, onward; // the first position, and the step to the next
uint64_t own_weights;
float sums[RUN][TEAM_M], weights[TEAM_M];

void load_weights(uint64_t line) {
    uint64_t address = own_weights + line * ALL_ROWS * 4;
    if (TEAM_M % 4 != 0) UNROLLED(m, TEAM_M) weights[m] = load_f32(address + 4 * m);
    else UNROLLED(piece, TEAM_M / 4) {
        vec4 four = uintBitsToFloat(load128(address + 16 * piece));
        UNROLLED(m, 4) weights[(4 * piece + m) % TEAM_M] = four[m];
    }
}

// Always loading leaves no branch to stop the compiler from merging equal loads.
float input_at(ivec3 at, uint channel) {
    uint pixel;
    bool found = find_pixel(at, pixel);
    uint64_t element = element_index(image, group, CHANNELS, pixel, volume(in_size()));
    uint64_t plane = args.x + channel * x_channel_bytes();
    uint bits = SMALL_X ? load_element(X_TYPE, plane, uint(element)) : load_bits(X_TYPE, plane + element * X_BYTES);
    return found ? number_of(X_TYPE, bits) : 0;
}

void add_terms(uint first_channel, uint first_tap) {
    ivec3 origin = first * AXES(STRIDE) - padding();
    UNROLLED(c, STEPS) UNROLLED(t, TAPS_AT_ONCE) {
        uint channel = first_channel + c, tap_index = UNROLL_TAPS ? t : first_tap, unused;
        ivec3 tap = unflatten(tap_index, AXES(TAPS));
        load_weights(1 + uint64_t(channel) * ALL_TAPS + tap_index);
        UNROLLED(r, RUN) {
            float value = input_at(origin + (onward * int(r) * AXES(STRIDE) + tap * AXES(DILATION)), channel);
            UNROLLED(m, TEAM_M)
                if (!SKIP_HOLES || find_kernel_index((first_row + m) % ALL_PHASES, tap, unused))
                    sums[r][m] = fma(weights[m], value, sums[r][m]);
        }
    }
}

void write_position(uint r) {
    ivec3 at = first + onward * int(r);
    if (!within(at, out_size())) return;
    uint64_t offsets[TEAM_M];
    bool wanted[TEAM_M];
    UNROLLED(m, TEAM_M) {
        uint row = first_row + m % ALL_PHASES, pixel; // the rest of m is whole filters
        wanted[m] = find_output(at, row % ALL_PHASES, pixel) && (ROWS % TEAM_M == 0 || first_row + m < ROWS);
        offsets[m] = y_index(image, group, row / ALL_PHASES, pixel) * Y_BYTES + m / ALL_PHASES * y_filter_bytes();
        if (RESIDUAL && wanted[m]) sums[r][m] += load_number(Y_TYPE, args.residual + offsets[m]);
    }
    UNROLLED(m, TEAM_M) if (wanted[m]) store_y_bits(args.y + offsets[m], y_bits(activate(sums[r][m])));
}

void main() {
    ivec3 run_shape = ivec3(1, RUNS_DOWN ? RUN : 1, RUNS_DOWN ? 1 : RUN), runs = CEIL_DIV(out_size(), run_shape);
    uint block, run;
    image = workgroup_index() * THREADS + gl_LocalInvocationID.x;
    if (IS_PLANAR) run = take_grid(image, runs);
    block = take(image, GROUPS * ROW_BLOCKS);
    if (!IS_PLANAR) run = take_grid(image, runs);
    if (image >= batch_size()) return;
    group = block / ROW_BLOCKS;
    first_row = block % ROW_BLOCKS * TEAM_M;
    first = point_of(run, runs);
    if (!SPREAD) first *= run_shape;
    onward = ivec3(0, RUNS_DOWN ? 1 : 0, RUNS_DOWN ? 0 : SPREAD ? runs.z : 1);
    own_weights = args.w + uint64_t(block) * TEAM_M * 4;

    // Neighbouring lanes have the same weights. Each touches another, so that all misses of the cache overlap.
    if (WARM_WEIGHTS) own_weights += load32(own_weights + uint64_t(gl_LocalInvocationID.x % (TERMS + 1)) * ALL_ROWS * 4) & args.first_row;
    load_weights(0);
    UNROLLED(r, RUN) UNROLLED(m, TEAM_M) sums[r][m] = weights[m];
    ROLLED(lap, ALL_TAPS / TAPS_AT_ONCE) ROLLED(step, CHANNELS / STEPS) add_terms(step * STEPS, lap);
    UNROLLED(r, RUN) write_position(r);
}
