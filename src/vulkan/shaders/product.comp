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

SIZED uint ALL_STEPS = CEIL_DIV(ALL_TAPS * CHANNELS, FRAGMENT_K), OWN_STEPS = CEIL_DIV(ALL_STEPS, TEAMS_K * SPLITS);

const uint RING = AHEAD + 1, LAP = RING * STEPS;
SIZED bool EVEN_PARTS = ALL_STEPS % (TEAMS_K * SPLITS) == 0, EVEN_LAPS = OWN_STEPS % LAP == 0;

// A step of a team's first fragments. All others are constant distances away, and so take no registers to address.
struct Place {
    uint64_t weights, inputs;
};

Place steps_on(Place place, uint steps) {
    return Place(place.weights + uint64_t(steps) * WEIGHT_BYTES, place.inputs + uint64_t(steps) * INPUT_BYTES);
}

uint row_fragments;
uint weight_words[RING][TEAM_M][WEIGHT_WORDS], input_words[RING][TEAM_N][INPUT_WORDS];

void fetch(uint slot, Place place) {
    UNROLLED(m, TEAM_M) {
        uint rows_on = fragments_on(m, row_fragments);
        LOAD_FRAGMENT(weight_words[slot][m], WEIGHT_WORDS, WEIGHT_OWNERS, place.weights + uint64_t(rows_on) * ALL_STEPS * WEIGHT_BYTES)
    }
    UNROLLED(n, TEAM_N) LOAD_FRAGMENT(input_words[slot][n], INPUT_WORDS, LANES, place.inputs + uint64_t(n) * ALL_STEPS * INPUT_BYTES)
}

void multiply(uint slot) {
    Inputs inputs[TEAM_N];
    UNROLLED(n, TEAM_N) UNROLLED(word, INPUT_WORDS) SET_WORD(inputs[n], word, input_words[slot][n][word])
    UNROLLED(m, TEAM_M) {
        Weights weights;
        UNROLLED(word, WEIGHT_WORDS) SET_WEIGHT_WORD(weights, word, weight_words[slot][m][word])
        UNROLLED(n, TEAM_N) sum[m][n] = multiply_add(weights, inputs[n], sum[m][n]);
    }
}

// Step `i` of the lap that starts `here`. Its last steps load the first of the next.
void advance(uint i, Place here, Place next) {
    fetch((i + AHEAD) % RING, steps_on(i + AHEAD < LAP ? here : next, (i + AHEAD) % LAP));
    multiply(i % RING);
}

void main() {
    row_fragments = CEIL_DIV(args.row_count, FRAGMENT_M);
    tile = locate_workgroup(CEIL_DIV(args.row_count, TILE_ROWS));
    uint first_step = (split * TEAMS_K + team_k()) * OWN_STEPS;
    uint left = EVEN_PARTS ? OWN_STEPS : min(OWN_STEPS, ALL_STEPS - min(first_step, ALL_STEPS));
    uint64_t fragment = uint64_t(group) * row_fragments + row_fragment(0, row_fragments);
    Place here = Place(args.w + row_terms_bytes(row_fragments) + fragment * ALL_STEPS * WEIGHT_BYTES + OWN_OFFSET(WEIGHT_WORDS, WEIGHT_OWNERS),
                       inputs_address(0, ALL_STEPS));
    here = steps_on(here, EVEN_PARTS ? first_step : min(first_step, ALL_STEPS - 1));

    fetch_row_terms(row_fragments);
    if (left >= LAP) UNROLLED(slot, AHEAD) fetch(slot, steps_on(here, slot));
    share_unscales();
    share_row_terms();
    clear_sums();

    [[dont_unroll]] for (; left >= LAP; left -= LAP) {
        Place next = steps_on(here, left >= 2 * LAP ? LAP : 0); // the last lap loads its own start again, for nothing
#ifdef LONG_LAPS
        // The compiler moves loads up as far as the registers allow, but drains them at the end of a lap.
        SIXTEEN_TIMES(i, 0, LAP, advance(i, here, next))
        SIXTEEN_TIMES(i, 16, LAP, advance(i, here, next))
#else
        UNROLLED(i, LAP) advance(i, here, next);
#endif
        here = steps_on(here, LAP);
    }
    if (!EVEN_PARTS || !EVEN_LAPS) [[dont_unroll]] for (; left > 0; left--) {
        fetch(0, here);
        multiply(0);
        here = steps_on(here, 1);
    }
    barrier();
    finish();
}
