#version 460
// Convolution and matmul in one pass from the caller's x to the caller's y. A tile of x and its halo are converted into
// shared memory once and serve every tap. Matrices of weights go straight from global memory to registers, some steps ahead.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"
#include "teams.glsl"

uint tile; // with GATHER
Spot corner; // without: the first output of the tile

// Positions in a tile are counted in rows of PITCH. With STRIPS a team's fragments lie one below the other, so that
// vertical taps share them. Otherwise they follow each other, across the ends of rows, which suits narrow images.
uint tile_position(uint n) {
    const uint ACROSS = MAX(TILE_W / FRAGMENT_N, 1);
    if (STRIPS) return (team_n() / ACROSS * TEAM_N + n) * PITCH + team_n() % ACROSS * FRAGMENT_N;
    return (team_n() * TEAM_N + n) * FRAGMENT_N;
}

Spot output_spot(uint position) {
    if (GATHER) return nth_output(tile * TILE_W + position);
    ivec3 offset = TILE_H > 1 ? ivec3(0, position / PITCH, position % PITCH) : ivec3(0, 0, position);
    return Spot(corner.image, corner.at + offset, offset.y < TILE_H && offset.z < TILE_W && within(corner.at + offset, out_size()));
}

Spot window_spot(uint pixel) {
    Spot spot = GATHER ? nth_position(tile * TILE_W + pixel) : corner;
    spot.at = spot.at * AXES(STRIDE) - padding();
    if (!GATHER) spot.at += ivec3(0, pixel / WINDOW_W * SKIP_H, pixel % WINDOW_W * SKIP_W);
    return spot;
}

#include "stage.glsl"
#include "finish.glsl"

// A turn is one step of channels under one tap of the halo. Taps go down first, then across.
const uint HALO_TAPS_H = TAPS_H / FOLD_H, HALO_TAPS_W = TAPS_W / FOLD_W, HALO_TAPS = HALO_TAPS_H * HALO_TAPS_W;
const uint TURNS = STEPS * HALO_TAPS, SPLIT_STAGES = CEIL_DIV(STAGES, SPLITS);
const bool SHARED_ROWS = STRIPS && PLANES_H == 1 && DILATION_H == SKIP_H;

uint first_stage() { return split * SPLIT_STAGES; }
uint end_stage() { return STAGES % SPLITS == 0 ? first_stage() + SPLIT_STAGES : min(first_stage() + SPLIT_STAGES, STAGES); }

// Weights have a slot for each turn, which is loaded AHEAD turns before its use. For the first turns of a stage that is
// late in the stage before; with EARLY_WEIGHTS it is at its start, into spare slots.
const bool LATE_WEIGHTS = SPLIT_STAGES > 1 && !EARLY_WEIGHTS;
uint weight_words[TURNS + AHEAD][TEAM_M][WEIGHT_WORDS];

// Past the last step x is zero, and any finite weights will do.
uint64_t weights_address(uint m, uint stage, uint turn) {
    uint step = (stage * TEAMS_K + team_k()) * STEPS;
    uint64_t first = args.w + row_terms_bytes(ROW_FRAGMENTS) + OWN_OFFSET(WEIGHT_WORDS, WEIGHT_OWNERS);
    if (ALL_STEPS % STAGE_STEPS == 0)
        first += uint64_t(step) * (HALO_TAPS * WEIGHT_BYTES) + turn * WEIGHT_BYTES;
    else
        first += uint64_t(min(step + turn / HALO_TAPS, ALL_STEPS - 1)) * (HALO_TAPS * WEIGHT_BYTES) + turn % HALO_TAPS * WEIGHT_BYTES;
    uint64_t fragment = uint64_t(group) * ROW_FRAGMENTS + row_fragment(m, ROW_FRAGMENTS);
    return first + fragment * ALL_STEPS * (HALO_TAPS * WEIGHT_BYTES);
}

void fetch_weights(uint slot, uint stage, uint turn) {
    UNROLLED(m, TEAM_M) {
        uint64_t address = weights_address(m, stage, turn);
        LOAD_FRAGMENT(weight_words[slot][m], WEIGHT_WORDS, WEIGHT_OWNERS, address)
    }
}

// Without matrices every lane needs every weight, so a load would bring only 16 bytes and a team would wait for each.
// The teams that share rows fetch a whole stage of them together instead, and keep it at the end of its buffer.
const bool STAGED_WEIGHTS = !ON_MATRICES;
const uint TURN_CELLS = WEIGHT_BYTES / 16, TEAM_CELLS = TEAM_M * TURNS * TURN_CELLS;
const uint OWN_CELLS = CEIL_DIV(TEAM_CELLS, TEAMS_N * LANES);
uvec4 next_weights[OWN_CELLS];

uint own_weight_cell(uint i) { return min((i * TEAMS_N + team_n()) * LANES + lane_index(), TEAM_CELLS - 1); }
uint first_weight_cell(uint buffer_cell) { return buffer_cell + BUFFER_CELLS - (team_k() * TEAMS_M + team_m() + 1) * TEAM_CELLS; }

void fetch_stage(uint stage) {
    fetch(stage);
    if (STAGED_WEIGHTS) UNROLLED(i, OWN_CELLS) {
        uint m = own_weight_cell(i), cell = take(m, TURN_CELLS), turn = take(m, TURNS);
        next_weights[i] = load128(weights_address(m, stage, turn) + cell * 16);
    }
}

void commit_stage(uint buffer_cell) {
    commit(buffer_cell, false);
    UNROLLED(i, ITEMS) UNROLLED(j, CELL) fetched[i][j] = anything();
    if (STAGED_WEIGHTS) UNROLLED(i, OWN_CELLS) {
        cells[first_weight_cell(buffer_cell) + own_weight_cell(i)] = next_weights[i];
        next_weights[i] = uvec4(anything());
    }
}

Weights weights_in(uint slot, uint m) {
    Weights weights;
    UNROLLED(word, WEIGHT_WORDS) SET_WEIGHT_WORD(weights, word, weight_words[slot][m][word])
    return weights;
}

Inputs shifted_inputs(uint buffer_cell, uint n, uint step, uint tap_y, uint tap_x) {
    uint own = buffer_cell + tile_position(0) * CELL_PITCH + team_k() * STEPS * STEP_CELLS;
    uint shift = shared_pixel(tap_y * (DILATION_H / SKIP_H), tap_x * (DILATION_W / SKIP_W));
    return inputs_at(own + ((n * (STRIPS ? PITCH : FRAGMENT_N) + shift) * CELL_PITCH + step * STEP_CELLS), CELL_PITCH);
}

// One step of channels under one column of taps.
void multiply_column(uint buffer_cell, uint stage, uint next_stage, uint step, uint tap_x) {
    Inputs inputs[TEAM_N + HALO_TAPS_H];
    UNROLLED(tap_y, HALO_TAPS_H) {
        uint turn = (step * HALO_TAPS_W + tap_x) * HALO_TAPS_H + tap_y;
        Weights weights[TEAM_M];
        UNROLLED(m, TEAM_M) {
            if (STAGED_WEIGHTS) weights[m] = weights_at(first_weight_cell(buffer_cell) + (m * TURNS + turn) * TURN_CELLS, 1);
            else weights[m] = weights_in(turn, m);
        }
        uint later = turn + AHEAD;
        if (!STAGED_WEIGHTS && (later < TURNS || LATE_WEIGHTS))
            fetch_weights(later % TURNS, later < TURNS ? stage : next_stage, later % TURNS);
        UNROLLED(n, TEAM_N) {
            uint row = SHARED_ROWS ? n + tap_y : n;
            if (!SHARED_ROWS || tap_y == 0 || n == TEAM_N - 1) inputs[row] = shifted_inputs(buffer_cell, n, step, tap_y, tap_x);
            UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights[m], inputs[row], sum[m][n]);
        }
    }
}

// The stage is number `i` of the UNROLL in one lap of the main loop. All laps are whole.
void run_stage(uint stage, uint i, bool has_work) {
    uint buffer_cell = (UNROLL % BUFFERS == 0 ? i : stage) % BUFFERS * BUFFER_CELLS;
    bool is_last = i + 1 == UNROLL && (UNROLL == SPLIT_STAGES || stage + 1 == end_stage());
    if (BUFFERS == 1 && (i > 0 || stage != first_stage())) barrier();
    commit_stage(buffer_cell);
    if (EARLY_WEIGHTS) UNROLLED(turn, AHEAD) UNROLLED(m, TEAM_M) UNROLLED(word, WEIGHT_WORDS) {
        weight_words[turn][m][word] = weight_words[TURNS + turn][m][word];
        weight_words[TURNS + turn][m][word] = anything();
    }
    if (!is_last) {
        if (EARLY_WEIGHTS) UNROLLED(turn, AHEAD) fetch_weights(TURNS + turn, stage + 1, turn);
        fetch_stage(stage + 1);
    }
    barrier();
    if (FIXED_SIZE && is_last) guard_report(); // while the matrix cores work
    if (!SKIP_OUTSIDE || has_work)
        UNROLLED(step, STEPS) UNROLLED(tap_x, HALO_TAPS_W) multiply_column(buffer_cell, stage, is_last ? stage : stage + 1, step, tap_x);
}

void sweep() {
    // A team's first position is its highest and leftmost, unless its fragments run across the ends of rows.
    bool has_work = (row_tile * TEAMS_M + team_m()) * TEAM_M < ROW_FRAGMENTS &&
                    (!STRIPS && TILE_H > 1 || output_spot(tile_position(0)).exists);
    fetch_stage(first_stage());
    UNROLLED(turn, AHEAD) fetch_weights(EARLY_WEIGHTS ? TURNS + turn : turn, first_stage(), turn);
    share_row_terms();
    clear_sums();
    [[dont_unroll]] for (uint stage = first_stage(); stage < end_stage(); stage += UNROLL) {
        run_stage(stage, 0, has_work);
#ifdef WRITTEN_OUT
        if (UNROLL > 1) run_stage(stage + 1, 1, has_work);
#endif
        if (SPLIT_STAGES == UNROLL) break;
    }
}

// The rare second sweep, with x scaled. It is apart, and small, so that it costs the first no registers.
void sweep_again() {
    clear_sums();
    [[dont_unroll]] for (uint stage = first_stage(); stage < end_stage(); stage++) {
        fetch(stage);
        commit(0, true);
        barrier();
        [[dont_unroll]] for (uint turn = 0; turn < TURNS; turn++) {
            fetch_weights(0, stage, turn);
            UNROLLED(n, TEAM_N) {
                Inputs inputs = shifted_inputs(0, n, turn / HALO_TAPS, turn % HALO_TAPS_H, turn / HALO_TAPS_H % HALO_TAPS_W);
                UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights_in(0, m), inputs, sum[m][n]);
            }
        }
        barrier();
    }
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    if (!GATHER) {
        uint index = tile;
        ivec3 size = ivec3(1, TILE_H, TILE_W), tiles = CEIL_DIV(out_size(), size);
        uint in_image = BATCHED ? take_grid(index, tiles) : index;
        corner = Spot(BATCHED ? index : 0, point_of(in_image, tiles) * size, true);
    }
    fetch_row_terms(ROW_FRAGMENTS);
    stage_begin();
    sweep();
    if (!FIXED_SIZE) guard_report();
    bool redo = guard_wants_redo();
#ifdef WRITTEN_OUT
    // With an end of its own, the usual path jumps over no code, and its sums need not be where the second sweep's are.
    if (FIXED_SIZE && !redo) {
        finish();
        return;
    }
#endif
    if (redo) sweep_again();
    finish();
}
