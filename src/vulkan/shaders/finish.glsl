// From sums to y. Fragments go through shared memory a patch at a time, which adds up the teams along k and lets
// neighbouring lanes write neighbouring bytes, whatever the layout, the type and the driver's order inside a matrix.
//
// The includer defines tile_position(n), the place in the tile of a team's fragment; position_spot(); and unscale_of().

const uint PATCH_ROWS = PATCH_M * FRAGMENT_M, PATCH_POSITIONS = PATCH_N * FRAGMENT_N;
const bool PATCH_BY_POSITION = !IS_PLANAR || !ON_MATRICES;
const uint PATCH_CELLS = (PATCH_BY_POSITION ? PATCH_POSITIONS : PATCH_ROWS) * PATCH_PITCH;
const uint PATCHES_N = TEAM_N / PATCH_N, PATCHES = TEAM_M / PATCH_M * PATCHES_N;

// Lanes spread along what is contiguous in y: rows, or in a planar y the positions and the phases between them.
const uint ALONG = IS_PLANAR ? PATCH_POSITIONS * LANE_PHASES : PATCH_ROWS, LINES = PATCH_ROWS * PATCH_POSITIONS / ALONG;
const uint ABREAST = MIN(ALONG & (~ALONG + 1), LANES), LINES_AT_ONCE = LANES * TEAMS_K / ABREAST;
const uint OWN_LINES = CEIL_DIV(LINES, LINES_AT_ONCE);

float patch_value(uint row, uint position) {
    uint word = PATCH_BY_POSITION ? position * PATCH_PITCH * 4 + row : row * PATCH_PITCH * 4 + position;
    word += team_index() % (TEAMS_M * TEAMS_N) * PATCH_CELLS * 4;
    float value = 0;
    UNROLLED(k, TEAMS_K) value += uintBitsToFloat(cells[word / 4 + k * TEAMS_M * TEAMS_N * PATCH_CELLS][word % 4]);
    return value;
}

void write_lines(uint first_m, uint first_n, uint along, uint first_line) {
    float values[OWN_LINES];
    uint64_t indices[OWN_LINES];
    bool wanted[OWN_LINES];
    UNROLLED(i, OWN_LINES) {
        uint line = first_line + i * LINES_AT_ONCE;
        wanted[i] = LINES % LINES_AT_ONCE == 0 || line < LINES;
        if (!wanted[i]) line = 0;
        uint patch_row = IS_PLANAR ? line * LANE_PHASES + along % LANE_PHASES : along;
        uint patch_position = IS_PLANAR ? along / LANE_PHASES : line;
        uint tile_row = (team_m() * TEAM_M + first_m) * FRAGMENT_M + patch_row, row = row_tile * TILE_ROWS + tile_row;
        uint position = tile_position(first_n + patch_position / FRAGMENT_N) + patch_position % FRAGMENT_N;

        Spot spot = position_spot(position);
        uint pixel;
        wanted[i] = find_output(spot.at, row % ALL_PHASES, pixel) && wanted[i] && spot.exists &&
                    (ROWS % TILE_ROWS == 0 || row < args.row_count);
        indices[i] = y_index(spot.image, group, args.first_row + row / ALL_PHASES, pixel);
        vec2 terms = row_terms[tile_row];
        values[i] = fma(patch_value(patch_row, patch_position), terms.x * unscale_of(position), terms.y);
        if (RESIDUAL && wanted[i]) values[i] += residual_at(indices[i]);
    }
    UNROLLED(i, OWN_LINES) if (wanted[i]) write_output(indices[i] + (SPLITS > 1 ? split * y_elements() : 0), values[i]);
}

void patch_barrier() {
    if (TEAMS_K > 1)
        barrier();
    else
        team_barrier();
}

// Needs a barrier since the last use of `cells`, and since share_row_terms().
void finish() {
    uint reader = team_k() * LANES + lane_index();
    [[dont_unroll]] for (uint turn = 0; turn < PATCHES; turn++) {
        if (turn > 0) patch_barrier();
        // The loop stays rolled to keep one copy of the code that writes, but registers need constant indices.
        UNROLLED(p, PATCHES) if (p == turn) UNROLLED(m, PATCH_M) UNROLLED(n, PATCH_N) {
            uint cell = PATCH_BY_POSITION ? n * FRAGMENT_N * PATCH_PITCH + m * FRAGMENT_M / 4
                                          : m * FRAGMENT_M * PATCH_PITCH + n * FRAGMENT_N / 4;
            store_sum(sum[p / PATCHES_N * PATCH_M + m][p % PATCHES_N * PATCH_N + n], team_index() * PATCH_CELLS + cell,
                      PATCH_PITCH, PATCH_BY_POSITION);
        }
        patch_barrier();
        [[dont_unroll]] for (uint part = 0; part < ALONG / ABREAST; part++)
            write_lines(turn / PATCHES_N * PATCH_M, turn % PATCHES_N * PATCH_N, part * ABREAST + reader % ABREAST, reader / ABREAST);
    }
}
