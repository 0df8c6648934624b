#version 460
// Convolution and matmul in one pass from the caller's x to the caller's y. A tile of x and its halo are converted into
// shared memory once and serve every tap. Weights go straight from global memory to registers, some steps ahead.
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

// Winograd's F(2, 3) down the image turns three vertical taps into four products for two rows of output.
const uint HALO_TAPS_H = WINOGRAD ? 4 : TAPS_H / FOLD_H, HALO_TAPS_W = TAPS_W / FOLD_W, HALO_TAPS = HALO_TAPS_H * HALO_TAPS_W;
const uint TURNS = STEPS * HALO_TAPS, SPLIT_STAGES = CEIL_DIV(STAGES, SPLITS);
const bool SHARED_ROWS = STRIPS && PLANES_H == 1 && DILATION_H == SKIP_H;

uint weight_words[TURNS][TEAM_M][WEIGHT_WORDS];

// Past the last step x is zero, and any finite weights will do.
void fetch_weights(uint stage, uint turn) {
    uint step = (stage * TEAMS_K + team_k()) * STEPS;
    uint64_t first = args.w + row_terms_bytes(ROW_FRAGMENTS) + OWN_OFFSET(WEIGHT_WORDS, WEIGHT_OWNERS);
    if (ALL_STEPS % STAGE_STEPS == 0)
        first += uint64_t(step) * (HALO_TAPS * WEIGHT_BYTES) + turn * WEIGHT_BYTES;
    else
        first += uint64_t(min(step + turn / HALO_TAPS, ALL_STEPS - 1)) * (HALO_TAPS * WEIGHT_BYTES) + turn % HALO_TAPS * WEIGHT_BYTES;
    UNROLLED(m, TEAM_M) {
        uint64_t fragment = uint64_t(group) * ROW_FRAGMENTS + row_fragment(m, ROW_FRAGMENTS);
        uint64_t address = first + fragment * ALL_STEPS * (HALO_TAPS * WEIGHT_BYTES);
        LOAD_FRAGMENT(weight_words[turn][m], WEIGHT_WORDS, WEIGHT_OWNERS, address)
    }
}

Inputs shifted_inputs(uint first_cell, uint n, uint tap_y, uint tap_x) {
    uint shift = shared_pixel(tap_y * (DILATION_H / SKIP_H), tap_x * (DILATION_W / SKIP_W));
    return inputs_at(first_cell + (n * (STRIPS ? PITCH : FRAGMENT_N) + shift) * CELL_PITCH, CELL_PITCH);
}

// One step of channels under one column of taps.
void multiply_column(uint first_cell, uint stage, uint next_stage, uint step, uint tap_x) {
    Inputs inputs[TEAM_N + HALO_TAPS_H];
    if (WINOGRAD) UNROLLED(n, TEAM_N + 2) inputs[n] = shifted_inputs(first_cell, n, 0, tap_x);
    UNROLLED(tap_y, HALO_TAPS_H) {
        uint turn = (step * HALO_TAPS_W + tap_x) * HALO_TAPS_H + tap_y;
        if (AHEAD == 0) fetch_weights(stage, turn);
        Weights weights[TEAM_M];
        UNROLLED(m, TEAM_M) UNROLLED(word, WEIGHT_WORDS) SET_WEIGHT_WORD(weights[m], word, weight_words[turn][m][word])
        if (AHEAD > 0 && (SPLIT_STAGES > 1 || turn + AHEAD < TURNS))
            fetch_weights(turn + AHEAD < TURNS ? stage : next_stage, (turn + AHEAD) % TURNS);

        if (WINOGRAD) UNROLLED(pair, TEAM_N / 2) {
            uint n = 2 * pair;
            Inputs mixed = tap_y == 0 ? inputs[n] - inputs[n + 2] : tap_y == 1 ? inputs[n + 1] + inputs[n + 2]
                         : tap_y == 2 ? inputs[n + 2] - inputs[n + 1] : inputs[n + 1] - inputs[n + 3];
            UNROLLED(m, TEAM_M) sum[m][4 * pair + tap_y] = multiply_add(weights[m], mixed, sum[m][4 * pair + tap_y]);
        }
        else UNROLLED(n, TEAM_N) {
            uint row = SHARED_ROWS ? n + tap_y : n;
            if (!SHARED_ROWS || tap_y == 0 || n == TEAM_N - 1) inputs[row] = shifted_inputs(first_cell, n, tap_y, tap_x);
            UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights[m], inputs[row], sum[m][n]);
        }
    }
}

void sweep() {
    uint first_stage = split * SPLIT_STAGES;
    uint end_stage = STAGES % SPLITS == 0 ? first_stage + SPLIT_STAGES : min(first_stage + SPLIT_STAGES, STAGES);
    // A team's first position is its highest and leftmost, unless its fragments run across the ends of rows.
    bool has_work = (row_tile * TEAMS_M + team_m()) * TEAM_M < ROW_FRAGMENTS &&
                    (!STRIPS && TILE_H > 1 || output_spot(tile_position(0)).exists);
    fetch(first_stage);
    UNROLLED(turn, AHEAD) fetch_weights(first_stage, turn);
    share_row_terms();
    clear_sums();
    [[dont_unroll]] for (uint stage = first_stage; stage < end_stage; stage++) {
        uint first_cell = advance(stage, first_stage, end_stage) + tile_position(0) * CELL_PITCH + team_k() * STEPS * STEP_CELLS;
        if (SKIP_OUTSIDE && !has_work) continue;
        UNROLLED(step, STEPS) UNROLLED(tap_x, HALO_TAPS_W)
            multiply_column(first_cell + step * STEP_CELLS, stage, min(stage + 1, end_stage - 1), step, tap_x);
    }
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    if (!GATHER) {
        uint index = tile;
        ivec3 size = ivec3(1, TILE_H, TILE_W), tiles = CEIL_DIV(out_size(), size);
        uint in_image = BATCHED ? take(index, volume(tiles)) : index;
        corner = Spot(BATCHED ? index : 0, unflatten(in_image, tiles) * size, true);
    }
    fetch_row_terms(ROW_FRAGMENTS);
    stage_begin();
    [[dont_unroll]] do sweep();
    while (guard_wants_redo());

    if (WINOGRAD) UNROLLED(m, TEAM_M) UNROLLED(pair, TEAM_N / 2) {
        Sum upper = sum[m][4 * pair] + sum[m][4 * pair + 1] + sum[m][4 * pair + 2];
        sum[m][2 * pair + 1] = sum[m][4 * pair + 1] - sum[m][4 * pair + 2] - sum[m][4 * pair + 3];
        sum[m][2 * pair] = upper;
    }
    finish();
}
