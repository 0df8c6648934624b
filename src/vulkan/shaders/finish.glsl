// From sums to y. Fragments go through shared memory a patch at a time, which adds up the teams along k and lets
// neighbouring lanes write whole lines of the cache, whatever the layout, the type and the driver's order inside a matrix.
// (Storing a matrix straight to y writes 32 bytes here and there, and is much slower.)
//
// The includer defines tile_position(n), the place in the tile of a team's fragment; output_spot(); and unscale_of().

const uint PATCH_ROWS = PATCH_M * FRAGMENT_M, PATCH_POSITIONS = PATCH_N * FRAGMENT_N;
const bool WIDE_PHASES = WIDE_STORES && TRANSPOSED, WIDE_ROWS = !IS_PLANAR || WIDE_PHASES; // what a wide store runs along
const bool PATCH_BY_POSITION = !ON_MATRICES || WIDE_ROWS;
const uint PATCH_CELLS = (PATCH_BY_POSITION ? PATCH_POSITIONS : PATCH_ROWS) * PATCH_PITCH;
const uint PATCHES_N = TEAM_N / PATCH_N, PATCHES = TEAM_M / PATCH_M * PATCHES_N;

// Lanes spread along what is contiguous in y: rows, or in a planar y the positions and the phases between them.
const uint ALONG = IS_PLANAR ? PATCH_POSITIONS * LANE_PHASES : PATCH_ROWS, LINES = PATCH_ROWS * PATCH_POSITIONS / ALONG;

// A thread takes WIDTH neighbouring elements of each of some evenly spaced lines. With WIDE_STORES, every four neighbours
// are either one piece of y or all outside it.
const uint WIDTH = WIDE_STORES ? 4 : 1, PIECES = ALONG / WIDTH, ABREAST = MIN(PIECES & (~PIECES + 1), LANES);
const uint APART = LANES * TEAMS_K / ABREAST, OWN_LINES = CEIL_DIV(LINES, APART);
const uint ROW_ADVANCE = IS_PLANAR ? APART * LANE_PHASES : 0, POSITION_ADVANCE = IS_PLANAR ? 0 : APART;

// Of a thread's line i, written so that i becomes a constant offset.
vec4 patch_values(uint row, uint position, uint i) {
    uint minor_advance = PATCH_BY_POSITION ? i * ROW_ADVANCE : 0, minor = (PATCH_BY_POSITION ? row : position) + minor_advance % 4;
    uint cell = team_index() % (TEAMS_M * TEAMS_N) * PATCH_CELLS + (PATCH_BY_POSITION ? position : row) * PATCH_PITCH + minor / 4;
    uint advance = i * (PATCH_BY_POSITION ? POSITION_ADVANCE : ROW_ADVANCE) * PATCH_PITCH + minor_advance / 4;
    vec4 values;
    UNROLLED(k, TEAMS_K) {
        uint index = cell + (advance + k * TEAMS_M * TEAMS_N * PATCH_CELLS);
        vec4 part = uintBitsToFloat(WIDE_STORES ? cells[index] : uvec4(cells[index][minor % 4]));
        values = k > 0 ? values + part : part;
    }
    return values;
}

void write_lines(uint first_m, uint first_n, uint along, uint first_line) {
    uint patch_row = IS_PLANAR ? first_line * LANE_PHASES + along % LANE_PHASES : along;
    uint patch_position = IS_PLANAR ? along / LANE_PHASES : first_line;
    uint tile_row = (team_m() * TEAM_M + first_m) * FRAGMENT_M + patch_row, row = row_tile * TILE_ROWS + tile_row;
    uint position = tile_position(first_n + patch_position / FRAGMENT_N) + patch_position % FRAGMENT_N, pixel;
    // Where all a thread's lines have the same pixel, one branch serves them all.
    bool same_pixel = IS_PLANAR && ROW_ADVANCE % ALL_PHASES == 0;
    if (same_pixel && !(find_output(output_spot(position).at, row % ALL_PHASES, pixel) && output_spot(position).exists)) return;

    vec4 values[OWN_LINES];
    uint64_t offsets[OWN_LINES];
    bool wanted[OWN_LINES];
    UNROLLED(i, OWN_LINES) {
        uint advance = i * ROW_ADVANCE, phased_row = row + advance % ALL_PHASES; // the rest of the advance is whole filters
        Spot spot = output_spot(position + i * POSITION_ADVANCE);
        wanted[i] = (find_output(spot.at, phased_row % ALL_PHASES, pixel) && spot.exists || same_pixel) &&
                    (ROWS % TILE_ROWS == 0 || row + advance < args.row_count);
        offsets[i] = y_index(spot.image, group, args.first_row + phased_row / ALL_PHASES, pixel) * Y_BYTES +
                     advance / ALL_PHASES * y_filter_bytes();
        if ((i + 1) * APART > LINES && first_line + i * APART >= LINES) {
            wanted[i] = false;
            continue;
        }
        values[i] = patch_values(patch_row, patch_position, i);
        UNROLLED(j, WIDTH) {
            vec2 terms = row_terms[tile_row + advance + (WIDE_ROWS ? j : 0)];
            values[i][j] = unscaled(values[i][j], terms.x, unscale_of(position + i * POSITION_ADVANCE + (WIDE_ROWS ? 0 : j)), terms.y);
        }
    }

    uint64_t y = args.y + (SPLITS > 1 ? split * y_elements() * Y_BYTES : 0);
    bool aligned = WIDE_STORES && (y | (RESIDUAL ? args.residual : 0)) % (4 * Y_BYTES) == 0;
    if (RESIDUAL) UNROLLED(i, OWN_LINES) if (wanted[i]) values[i] += load_numbers(Y_TYPE, args.residual + offsets[i], WIDTH, aligned);
    uvec4 bits[OWN_LINES];
    UNROLLED(i, OWN_LINES) UNROLLED(j, WIDTH) bits[i][j] = y_bits(activate(values[i][j]));
    [[dont_flatten]] if (aligned) {
        UNROLLED(i, OWN_LINES) if (wanted[i]) store_y_run(y + offsets[i], bits[i], WIDTH, true);
    } else {
        UNROLLED(i, OWN_LINES) if (wanted[i]) store_y_run(y + offsets[i], bits[i], WIDTH, false);
    }
}

void patch_barrier() {
    if (TEAMS_K > 1)
        barrier();
    else
        team_barrier();
}

void finish_patch(uint turn) {
    if (turn > 0) patch_barrier();
    // Registers need constant indices, even where `turn` is not one.
    UNROLLED(p, PATCHES) if (p == turn) UNROLLED(m, PATCH_M) UNROLLED(n, PATCH_N) {
        uint cell = PATCH_BY_POSITION ? n * FRAGMENT_N * PATCH_PITCH + m * FRAGMENT_M / 4
                                      : m * FRAGMENT_M * PATCH_PITCH + n * FRAGMENT_N / 4;
        store_sum(sum[p / PATCHES_N * PATCH_M + m][p % PATCHES_N * PATCH_N + n], team_index() * PATCH_CELLS + cell,
                  PATCH_PITCH, PATCH_BY_POSITION);
    }
    patch_barrier();
    uint reader = team_k() * LANES + lane_index();
    ROLLED(part, PIECES / ABREAST)
        write_lines(turn / PATCHES_N * PATCH_M, turn % PATCHES_N * PATCH_N, (part * ABREAST + reader % ABREAST) * WIDTH, reader / ABREAST);
}

// Needs a barrier since the last use of `cells`, and since share_row_terms().
void finish() {
#ifdef WRITTEN_OUT
    // At a fixed size, unrolled patches share most of their index arithmetic.
    const bool FEW = PATCHES <= 6;
    if (FIXED_SIZE && FEW) {
        FOUR_TIMES(turn, 0, PATCHES, finish_patch(turn))
        TWICE(turn, 4, PATCHES, finish_patch(turn))
        return;
    }
#endif
    ROLLED(turn, PATCHES) finish_patch(turn);
}
