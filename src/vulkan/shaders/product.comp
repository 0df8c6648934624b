#version 460
// A matmul of two operands that are both in lane order already. Each team streams its fragments from global memory into
// a ring of registers, so the loop has no shared memory and no barrier; teams share their loads through the cache.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"
#include "teams.glsl"
#include "columns_in.glsl"
#include "finish.glsl"

const uint ALL_STEPS = CEIL_DIV(ALL_TAPS * CHANNELS, FRAGMENT_K), OWN_STEPS = CEIL_DIV(ALL_STEPS, TEAMS_K * SPLITS);

uint64_t weights_from[TEAM_M], inputs_from[TEAM_N];
const uint RING = AHEAD + 1, LAP = RING * STEPS;
uint weight_words[RING][TEAM_M][WEIGHT_WORDS], input_words[RING][TEAM_N][INPUT_WORDS];

void fetch(uint slot, uint64_t step) {
    UNROLLED(m, TEAM_M) LOAD_FRAGMENT(weight_words[slot][m], WEIGHT_WORDS, WEIGHT_OWNERS, weights_from[m] + step * WEIGHT_BYTES)
    UNROLLED(n, TEAM_N) LOAD_FRAGMENT(input_words[slot][n], INPUT_WORDS, LANES, inputs_from[n] + step * INPUT_BYTES)
}

void multiply(uint slot) {
    Weights weights[TEAM_M];
    UNROLLED(m, TEAM_M) UNROLLED(word, WEIGHT_WORDS) SET_WEIGHT_WORD(weights[m], word, weight_words[slot][m][word])
    UNROLLED(n, TEAM_N) {
        Inputs inputs;
        UNROLLED(word, INPUT_WORDS) SET_WORD(inputs, word, input_words[slot][n][word])
        UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights[m], inputs, sum[m][n]);
    }
}

void main() {
    uint row_fragments = CEIL_DIV(args.row_count, FRAGMENT_M);
    tile = locate_workgroup(CEIL_DIV(args.row_count, TILE_ROWS));
    uint first_step = (split * TEAMS_K + team_k()) * OWN_STEPS;
    uint steps = ALL_STEPS % (TEAMS_K * SPLITS) == 0 ? OWN_STEPS : min(OWN_STEPS, ALL_STEPS - min(first_step, ALL_STEPS));
    uint last_step = max(steps, 1) - 1;
    first_step = min(first_step, ALL_STEPS - 1);
    UNROLLED(m, TEAM_M) {
        uint64_t fragment = uint64_t(group) * row_fragments + row_fragment(m, row_fragments);
        weights_from[m] = args.w + row_terms_bytes(row_fragments) + (fragment * ALL_STEPS + first_step) * WEIGHT_BYTES +
                          OWN_OFFSET(WEIGHT_WORDS, WEIGHT_OWNERS);
    }
    UNROLLED(n, TEAM_N) inputs_from[n] = inputs_address(n, ALL_STEPS) + uint64_t(first_step) * INPUT_BYTES;

    fetch_row_terms(row_fragments);
    UNROLLED(slot, AHEAD) fetch(slot, min(slot, last_step));
    share_unscales();
    share_row_terms();
    clear_sums();

    uint done = 0;
    [[dont_unroll]] for (; done + LAP <= steps; done += LAP) {
        UNROLLED(i, LAP) {
            fetch((i + AHEAD) % RING, i + AHEAD < LAP ? uint64_t(done) + (i + AHEAD) : min(done + i + AHEAD, last_step));
            multiply(i % RING);
        }
    }
    [[dont_unroll]] for (; done < steps; done++) {
        fetch(0, done);
        multiply(0);
    }
    barrier();
    finish();
}
