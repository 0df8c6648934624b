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

// All splits take as many stages: past the last span x is zero.
const uint SPLIT_STAGES = CEIL_DIV(STAGES, SPLITS);

void fetch_stage(uint stage) { fetch(split * SPLIT_STAGES + stage); }

void fetch_weights(uint ring_slot, uint stage) {
    uint span = (split * SPLIT_STAGES + stage) * TEAMS_K + team_k();
    fetch_blocks(ring_slot, SPANS % (TEAMS_K * SPLITS) == 0 ? span : min(span, SPANS - 1));
}

void multiply_span(uint ring_slot, uint buffer_cell) {
    uint own = buffer_cell + tile_position(0) * CELL_PITCH + team_k() * SPAN_STEPS * STEP_CELLS;
    start_span(ring_slot);
    UNROLLED(step, SPAN_STEPS) {
        Inputs inputs[TEAM_N];
        UNROLLED(n, TEAM_N) inputs[n] = inputs_at(own + (n * FRAGMENT_N * CELL_PITCH + step * STEP_CELLS), CELL_PITCH);
        multiply_step(ring_slot, step, inputs);
    }
}

// Loads come back in order, so x, which is needed first and comes from the cache, is asked for before the weights.
void run_stage(uint stage, uint ring_slot) {
    uint buffer_cell = stage % BUFFERS * BUFFER_CELLS;
    if (BUFFERS == 1 && stage > 0) barrier();
    commit(buffer_cell, false);
    if (stage + 1 < SPLIT_STAGES) fetch_stage(stage + 1);
    if (stage + AHEAD < SPLIT_STAGES) fetch_weights((ring_slot + AHEAD) % RING, stage + AHEAD);
    barrier();
    if (stage + 1 == SPLIT_STAGES) guard_report();
    multiply_span(ring_slot, buffer_cell);
}

// The rare second sweep, with x scaled.
void sweep_again() {
    clear_sums();
    ROLLED(stage, SPLIT_STAGES) {
        fetch_stage(stage);
        fetch_weights(0, stage);
        commit(0, true);
        barrier();
        multiply_span(0, 0);
        barrier();
    }
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    stage_begin();
    fetch_stage(0);
    fetch_gains();
    UNROLLED(stage, AHEAD) fetch_weights(stage, stage);
    share_row_terms();
    clear_sums();
#ifdef WRITTEN_OUT
    SIXTEEN_TIMES(stage, 0, SPLIT_STAGES, run_stage(stage, stage % RING))
#else
    const uint IN_LAPS = SPLIT_STAGES / RING * RING;
    [[dont_unroll]] for (uint stage = 0; stage < IN_LAPS; stage += RING) UP_TO_THREE(i, RING, run_stage(stage + i, i))
    UP_TO_THREE(i, SPLIT_STAGES - IN_LAPS, run_stage(IN_LAPS + i, i))
#endif
    if (guard_wants_redo()) sweep_again();
    finish();
}
