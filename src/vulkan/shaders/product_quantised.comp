#version 460
// product.comp for quantised weights.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"
#include "blocks.glsl"
#include "teams.glsl"
#include "spans.glsl"
#include "columns_in.glsl"
#include "finish.glsl"

const uint OWN_SPANS = CEIL_DIV(SPANS, TEAMS_K * SPLITS);

uint first_span;
uint64_t inputs_from[TEAM_N];
uint input_words[SPAN_STEPS][TEAM_N][INPUT_WORDS];

void fetch_inputs(uint span, uint step) {
    UNROLLED(n, TEAM_N) {
        uint64_t address = inputs_from[n] + uint64_t(span) * (SPAN_STEPS * INPUT_BYTES) + step * INPUT_BYTES;
        LOAD_FRAGMENT(input_words[step][n], INPUT_WORDS, LANES, address)
    }
}

void advance(uint ring_slot, uint span, uint spans) {
    fetch_blocks((ring_slot + AHEAD) % RING, first_span + min(span + AHEAD, spans - 1));
    start_span(ring_slot);
    UNROLLED(step, SPAN_STEPS) {
        Inputs inputs[TEAM_N];
        UNROLLED(n, TEAM_N) UNROLLED(word, INPUT_WORDS) SET_WORD(inputs[n], word, input_words[step][n][word])
        fetch_inputs(step + STEPS < SPAN_STEPS ? span : min(span + 1, spans - 1), (step + STEPS) % SPAN_STEPS);
        multiply_step(ring_slot, step, inputs);
    }
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    first_span = min((split * TEAMS_K + team_k()) * OWN_SPANS, SPANS);
    uint spans = SPANS % (TEAMS_K * SPLITS) == 0 ? OWN_SPANS : min(OWN_SPANS, SPANS - first_span);
    if (spans > 0) UNROLLED(span, AHEAD) fetch_blocks(span, first_span + min(span, spans - 1));
    UNROLLED(n, TEAM_N) inputs_from[n] = inputs_address(n, SPANS * SPAN_STEPS) + uint64_t(first_span) * (SPAN_STEPS * INPUT_BYTES);
    if (spans > 0) UNROLLED(step, STEPS) fetch_inputs(0, step);
    fetch_gains();
    share_unscales();
    share_row_terms();
    clear_sums();

    uint done = 0;
    [[dont_unroll]] for (; done + RING <= spans; done += RING) UP_TO_THREE(i, RING, advance(i, done + i, spans))
    UP_TO_THREE(i, AHEAD, if (done + i < spans) advance(i, done + i, spans))
    barrier();
    finish();
}
