#version 460
// A matmul with quantised weights in one pass, for few rows of x. Reading w is then most of the work, and a pass to
// convert x would leave the bus idle. In a stage each team along k takes one span.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"
#include "blocks.glsl"
#include "teams.glsl"
#include "spans.glsl"

uint tile;

uint tile_position(uint n) { return (team_n() * TEAM_N + n) * FRAGMENT_N; }
Spot output_spot(uint position) { return nth_output(tile * TILE_W + position); }
Spot window_spot(uint pixel) { return nth_position(tile * TILE_W + pixel); }

#include "stage.glsl"
#include "finish.glsl"

// All splits take as many laps, each of UNROLL stages: past the last span x is zero.
const uint LAPS = CEIL_DIV(STAGES, SPLITS * UNROLL), SPLIT_STAGES = LAPS * UNROLL;

void fetch_aligned(uint stage) { fetch_items(split * SPLIT_STAGES + stage, true); }

void fetch_weights(uint ring_slot, uint stage) {
    uint span = (split * SPLIT_STAGES + stage) * TEAMS_K + team_k();
    fetch_blocks(ring_slot, SPANS % (TEAMS_K * SPLITS * UNROLL) == 0 ? span : min(span, SPANS - 1));
}

void take_step(uint ring_slot, uint cell, uint step) {
    Inputs inputs[TEAM_N];
    UNROLLED(n, TEAM_N) inputs[n] = inputs_at(cell + (n * FRAGMENT_N * CELL_PITCH + step * STEP_CELLS), CELL_PITCH);
    multiply_step(ring_slot, step, inputs);
}

void multiply_span(uint ring_slot, uint buffer_cell) {
    uint own = buffer_cell + tile_position(0) * CELL_PITCH + team_k() * SPAN_STEPS * STEP_CELLS;
    start_span(ring_slot);
    if (SOFTWARE) ROLLED(step, SPAN_STEPS) take_step(ring_slot, own, step); // unrolled, it takes LLVM many seconds
    else UNROLLED(step, SPAN_STEPS) take_step(ring_slot, own, step);
}

// Loads come back in order, so x, which is needed first and comes from the cache, is asked for before the weights.
void run_stage(uint lap, uint i) {
    uint stage = lap * UNROLL + i, buffer_cell = i % BUFFERS * BUFFER_CELLS;
    bool is_last = i + 1 == UNROLL && lap + 1 == LAPS;
    if (BUFFERS == 1 && (i > 0 || lap > 0)) barrier();
    commit(buffer_cell, false);
    if (!is_last) {
        fetch_aligned(stage + 1);
        fetch_weights((i + 1) % RING, stage + 1);
    }
    barrier();
    if (is_last) guard_report();
    multiply_span(i % RING, buffer_cell);
}

void sweep() {
    fetch_aligned(0);
    fetch_weights(0, 0);
    clear_sums();
    ROLLED(lap, LAPS) {
        TWICE(i, 0, UNROLL, run_stage(lap, i))
#ifdef WRITTEN_OUT
        TWICE(i, 2, UNROLL, run_stage(lap, i))
        FOUR_TIMES(i, 4, UNROLL, run_stage(lap, i))
#endif
    }
}

// For the rare x that is not aligned, or must be scaled.
void sweep_slowly() {
    clear_sums();
    ROLLED(stage, SPLIT_STAGES) {
        fetch_items(split * SPLIT_STAGES + stage, false);
        fetch_weights(0, stage);
        if (stage > 0) barrier();
        commit(0, true);
        barrier();
        multiply_span(0, 0);
    }
    guard_report();
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    stage_begin();
    fetch_gains();
    bool aligned = args.x % 16 == 0;
    if (aligned) sweep();
    share_row_terms();
    [[dont_unroll]] for (bool again = !aligned || guard_wants_redo(); again; again = guard_wants_redo()) sweep_slowly();
    finish();
}
