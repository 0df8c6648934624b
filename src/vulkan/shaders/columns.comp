#version 460
// im2col, written as the fragments that product.comp loads: [group][fragment of positions][step]. For a matmul that is
// only a change of type and order. Each position gets its own scale. With AS_WEIGHTS, x is the w of a matmul with
// packed=0, and comes out as packed weights. PLAIN_ROWS writes an ordinary matrix instead.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"

uint group, tile;

Spot window_spot(uint pixel) {
    Spot spot = nth_position(tile * TILE_W + pixel);
    spot.at = spot.at * AXES(STRIDE) - padding();
    return spot;
}

#include "stage.glsl"

const uint SIDE = AS_WEIGHTS ? FRAGMENT_M : FRAGMENT_N, BYTES = AS_WEIGHTS ? WEIGHT_BYTES : INPUT_BYTES;
const uint WORDS = AS_WEIGHTS ? WEIGHT_WORDS : INPUT_WORDS, OWNERS = AS_WEIGHTS ? WEIGHT_OWNERS : LANES;
const uint TILE_FRAGMENTS = TILE_W / SIDE, TEAMS = THREADS / LANES;
// Quantised weights come in whole spans of K_CLASSES blocks.
SIZED uint STORED_STEPS = PERMUTED ? CEIL_DIV(TERMS, SPAN_TERMS) * SPAN_TERMS / FRAGMENT_K : ALL_STEPS;
SIZED uint STORED_STAGES = CEIL_DIV(STORED_STEPS, STAGE_STEPS);

uint fragment_count() { return CEIL_DIV(args.count, SIDE); }
uint64_t first_fragment() { return args.y + (AS_WEIGHTS ? row_terms_bytes(fragment_count()) : 0); }

void write_fragment(uint cell, uint64_t address) {
    uint words[WORDS];
    if (AS_WEIGHTS) {
        Weights weights = weights_at(cell, CELL_PITCH);
        UNROLLED(word, WORDS) words[word] = WEIGHT_WORD(weights, word);
    } else {
        Inputs inputs = inputs_at(cell, CELL_PITCH);
        UNROLLED(word, WORDS) words[word] = INPUT_WORD(inputs, word);
    }
    if (lane_index() >= OWNERS) return;
    address += OWN_OFFSET(WORDS, OWNERS);
    UNROLLED(piece, WORDS / PIECE_WORDS(WORDS)) {
        if (PIECE_WORDS(WORDS) == 4) {
            uvec4 four;
            UNROLLED(word, 4) four[word] = words[(4 * piece + word) % WORDS];
            store128(address + piece * OWNERS * 16, four);
        } else {
            store32(address + piece * OWNERS * 4, words[piece]);
        }
    }
}

void write_fragments(uint stage) {
    UNROLLED(i, CEIL_DIV(TILE_FRAGMENTS * STAGE_STEPS, TEAMS)) {
        uint n = team_index() + i * TEAMS, local_step = take(n, STAGE_STEPS);
        uint fragment = tile * TILE_FRAGMENTS + n, step = stage * STAGE_STEPS + local_step;
        if (n < TILE_FRAGMENTS && fragment < fragment_count() && step < STORED_STEPS)
            write_fragment(n * SIDE * CELL_PITCH + local_step * STEP_CELLS,
                           first_fragment() + ((uint64_t(group) * fragment_count() + fragment) * STORED_STEPS + step) * BYTES);
    }
}

#ifdef MATRIX

// A tile of one position fills one column of each fragment. Other workgroups fill the other columns.
shared uvec4 column_numbers[FRAGMENT_N * STEP_CELLS];

void number_columns() {
    for (uint i = thread_index(); i < FRAGMENT_N * STEP_CELLS; i += THREADS) column_numbers[i] = uvec4(packHalf2x16(vec2(i / STEP_CELLS)));
}

void write_column(uint stage) {
    Inputs numbers;
    coopMatLoad(numbers, column_numbers, 0, STEP_CELLS, gl_CooperativeMatrixLayoutColumnMajor);
    const uint PIECE = 2 * PIECE_WORDS(INPUT_WORDS);
    uint64_t fragment = (uint64_t(group) * fragment_count() + tile / SIDE) * STORED_STEPS + stage * STAGE_STEPS;
    [[dont_unroll]] for (uint step = team_index(); step < STAGE_STEPS && stage * STAGE_STEPS + step < STORED_STEPS; step += TEAMS) {
        Inputs inputs = inputs_at(step * STEP_CELLS, 0);
        uint64_t address = args.y + (fragment + step) * BYTES + OWN_OFFSET(INPUT_WORDS, LANES);
        UNROLLED(i, 2 * INPUT_WORDS) if (float(numbers[i]) == float(tile % SIDE))
            store16(address + (i / PIECE * PIECE * LANES + i % PIECE) * 2, INPUT_WORD(inputs, i / 2) >> i % 2 * 16);
    }
}

#else

void number_columns() {}
void write_column(uint stage) {}

#endif

void write_rows(uint stage) {
    SIZED uint ROW_CELLS = STORED_STEPS * STEP_CELLS;
    UNROLLED(i, ITEMS) {
        uint pixel = item_index(i), local_cell = take(pixel, STAGE_CELLS);
        uint row = tile * TILE_W + pixel, cell = stage * STAGE_CELLS + local_cell;
        if (item_exists(i) && row < fragment_count() * SIDE && cell < ROW_CELLS)
            store128(first_fragment() + ((uint64_t(group * SIDE) * fragment_count() + row) * ROW_CELLS + cell) * 16,
                     cells[pixel * CELL_PITCH + local_cell]);
    }
}

void write_scales() {
    uint padded_count = fragment_count() * SIDE;
    for (uint pixel = thread_index(); pixel < TILE_W && tile * TILE_W + pixel < padded_count; pixel += THREADS) {
        uint position = tile * TILE_W + pixel;
        uint64_t index = uint64_t(group) * padded_count + position;
        if (AS_WEIGHTS) {
            uint bias = BIAS && position < args.count ? load32(args.extra + uint64_t(args.first + position) * 4) : 0;
            store64(args.y + index * 8, uvec2(floatBitsToUint(unscale_of(pixel)), bias));
        } else {
            store_f32(args.extra + index * 4, unscale_of(pixel));
        }
    }
}

void main() {
    tile = workgroup_index();
    group = take(tile, GROUPS);
    stage_begin();
    if (TILE_W == 1) number_columns();
    bool only_measuring = ON_MATRICES && AS_WEIGHTS;
    [[dont_unroll]] do {
        fetch(0);
        [[dont_unroll]] for (uint stage = 0; stage < STORED_STAGES; stage++) {
            if (stage > 0) barrier();
            commit(0, true);
            if (stage + 1 < STORED_STAGES) fetch(stage + 1);
            barrier();
            if (only_measuring) continue;
            if (PLAIN_ROWS)
                write_rows(stage);
            else if (TILE_W == 1)
                write_column(stage);
            else
                write_fragments(stage);
        }
        only_measuring = false;
        guard_report();
    } while (guard_wants_redo());
    write_scales();
}
