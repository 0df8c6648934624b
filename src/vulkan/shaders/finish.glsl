// From sums to y. A team whose fragments are whole, aligned blocks of y stores them as they are. Otherwise they go
// through shared memory a patch at a time, which adds up the teams along k and lets neighbouring lanes write
// neighbouring bytes, whatever the layout, the type and the driver's order inside a matrix.
//
// The includer defines tile_position(n), the place in the tile of a team's fragment; output_spot(position);
// unscale_of(position); and is_unscaled(), true if that is 1 for all the team's positions.

const uint PATCH_ROWS = PATCH_M * FRAGMENT_M, PATCH_POSITIONS = PATCH_N * FRAGMENT_N;
const bool PATCH_BY_POSITION = !ON_MATRICES || LAYOUT != PLANAR;
const uint PATCH_CELLS = (PATCH_BY_POSITION ? PATCH_POSITIONS : PATCH_ROWS) * PATCH_PITCH;
const uint PATCHES_N = TEAM_N / PATCH_N, PATCHES = TEAM_M / PATCH_M * PATCHES_N;

// Lanes spread along what is contiguous in y: rows, or in a planar y the positions and the phases between them.
const uint ALONG = IS_PLANAR ? PATCH_POSITIONS * LANE_PHASES : PATCH_ROWS, LINES = PATCH_ROWS * PATCH_POSITIONS / ALONG;
const uint ABREAST = MIN(ALONG & (~ALONG + 1), LANES), LINES_AT_ONCE = LANES * TEAMS_K / ABREAST;
const uint OWN_LINES = CEIL_DIV(LINES, LINES_AT_ONCE);
// From one of a thread's lines to the next.
const uint ROW_ADVANCE = IS_PLANAR ? LINES_AT_ONCE * LANE_PHASES : 0, POSITION_ADVANCE = IS_PLANAR ? 0 : LINES_AT_ONCE;

uint64_t split_offset() { return SPLITS > 1 ? split * y_elements() : 0; }

// Of element (row, position) + i * (ROW_ADVANCE, POSITION_ADVANCE), written so that i becomes a constant offset.
float patch_value(uint row, uint position, uint i) {
    uint major = PATCH_BY_POSITION ? position : row, minor = PATCH_BY_POSITION ? row : position;
    uint major_advance = i * (PATCH_BY_POSITION ? POSITION_ADVANCE : ROW_ADVANCE);
    uint minor_advance = i * (PATCH_BY_POSITION ? ROW_ADVANCE : 0);
    minor += minor_advance % 4;
    uint cell = team_index() % (TEAMS_M * TEAMS_N) * PATCH_CELLS + major * PATCH_PITCH + minor / 4;
    float value = 0;
    UNROLLED(k, TEAMS_K) {
        uint offset = major_advance * PATCH_PITCH + minor_advance / 4 + k * TEAMS_M * TEAMS_N * PATCH_CELLS;
        value = (k > 0 ? value : -0.0) + uintBitsToFloat(cells[cell + offset][minor % 4]);
    }
    return value;
}

void write_lines(uint first_m, uint first_n, uint along, uint first_line) {
    uint patch_row = IS_PLANAR ? first_line * LANE_PHASES + along % LANE_PHASES : along;
    uint patch_position = IS_PLANAR ? along / LANE_PHASES : first_line;
    uint tile_row = (team_m() * TEAM_M + first_m) * FRAGMENT_M + patch_row, row = row_tile * TILE_ROWS + tile_row;
    uint position = tile_position(first_n + patch_position / FRAGMENT_N) + patch_position % FRAGMENT_N;

    float values[OWN_LINES];
    uint64_t offsets[OWN_LINES];
    bool wanted[OWN_LINES];
    UNROLLED(i, OWN_LINES) {
        // Whole filters further on, the phase and so the pixel are those of the first line.
        uint advance = i * ROW_ADVANCE, phased_row = row + advance % ALL_PHASES, pixel;
        Spot spot = output_spot(position + i * POSITION_ADVANCE);
        wanted[i] = find_output(spot.at, phased_row % ALL_PHASES, pixel) && spot.exists &&
                    (ROWS % TILE_ROWS == 0 || row + advance < args.row_count);
        offsets[i] = y_index(spot.image, group, args.first_row + phased_row / ALL_PHASES, pixel) * Y_BYTES +
                     advance / ALL_PHASES * y_filter_bytes();
        if ((i + 1) * LINES_AT_ONCE > LINES && first_line + i * LINES_AT_ONCE >= LINES) {
            wanted[i] = false;
            continue;
        }
        float scale = row_scales[tile_row + advance] * unscale_of(position + i * POSITION_ADVANCE);
        values[i] = fma(patch_value(patch_row, patch_position, i), scale, row_biases[tile_row + advance]);
        if (RESIDUAL && wanted[i]) values[i] += load_number(Y_TYPE, args.residual + offsets[i]);
    }
    UNROLLED(i, OWN_LINES) if (wanted[i]) store_y(args.y + split_offset() * Y_BYTES + offsets[i], activate(values[i]));
}

void patch_barrier() {
    if (TEAMS_K > 1)
        barrier();
    else
        team_barrier();
}

void finish_by_patches() {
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

#ifdef MATRIX

layout(buffer_reference, buffer_reference_align = 16) restrict buffer Lines { uvec4 lines[]; };

#define BY_LAYOUT(operation, matrix, address, pitch)                                           \
    if (IS_PLANAR) operation(matrix, Lines(address).lines, 0, pitch, gl_CooperativeMatrixLayoutRowMajor); \
    else operation(matrix, Lines(address).lines, 0, pitch, gl_CooperativeMatrixLayoutColumnMajor);

void store_block(Sum value, uint64_t offset, uint pitch) {
    coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator> narrow;
    if (RESIDUAL) {
        Sum residual;
        if (Y_TYPE == F32) { BY_LAYOUT(coopMatLoad, residual, args.residual + offset, pitch) }
        else {
            BY_LAYOUT(coopMatLoad, narrow, args.residual + offset, pitch)
            residual = Sum(narrow);
        }
        value += residual;
    }
    UNROLLED(i, value.length()) {
        value[i] = activate(value[i]);
        if (Y_TYPE == F16) narrow[i] = unpackFloat2x16(f16_bits(value[i])).x;
    }
    uint64_t address = args.y + split_offset() * Y_BYTES + offset;
    if (Y_TYPE == F32) { BY_LAYOUT(coopMatStore, value, address, pitch) }
    else { BY_LAYOUT(coopMatStore, narrow, address, pitch) }
}

// False, with nothing done, unless every fragment of the team is either a whole aligned block of y or outside y.
bool finish_by_blocks() {
    uint first_row = row_tile * TILE_ROWS + team_m() * TEAM_M * FRAGMENT_M;
    uint64_t pitch = IS_PLANAR ? y_filter_bytes() : (y_index(0, 0, 0, 1) - y_index(0, 0, 0, 0)) * Y_BYTES, offsets[TEAM_N];
    uint low_bits = uint(args.y + split_offset() * Y_BYTES | (RESIDUAL ? args.residual : 0) | pitch);
    bool whole = is_unscaled() && pitch < 1 << 26, present[TEAM_N];
    if (ROWS % FRAGMENT_M != 0) whole = whole && first_row + TEAM_M * FRAGMENT_M <= args.row_count;
    UNROLLED(n, TEAM_N) {
        Spot first = output_spot(tile_position(n)), last = output_spot(tile_position(n) + FRAGMENT_N - 1);
        offsets[n] = y_index(first.image, group, args.first_row + first_row, flatten(first.at, extent())) * Y_BYTES;
        low_bits |= uint(offsets[n]);
        present[n] = first.exists;
        whole = whole && first.exists == last.exists && first.image == last.image && first.at.y == last.at.y;
    }
    if (!whole || low_bits % 16 != 0) return false;

    UNROLLED(m, TEAM_M) {
        if (ROWS % TILE_ROWS != 0 && first_row + m * FRAGMENT_M >= args.row_count) break;
        // With a pitch of zero, every column is the same one.
        Sum scales, biases;
        coopMatLoad(scales, row_scales, (team_m() * TEAM_M + m) * FRAGMENT_M, 0, gl_CooperativeMatrixLayoutColumnMajor);
        coopMatLoad(biases, row_biases, (team_m() * TEAM_M + m) * FRAGMENT_M, 0, gl_CooperativeMatrixLayoutColumnMajor);
        UNROLLED(n, TEAM_N) if (present[n])
            store_block(sum[m][n] * scales + biases, offsets[n] + m * FRAGMENT_M * y_filter_bytes(), uint(pitch / 16));
    }
    return true;
}

#endif

// Needs a barrier since the last use of `cells`, and since share_row_terms().
void finish() {
#ifdef MATRIX
    if (BLOCK_STORES && finish_by_blocks()) return;
#endif
    finish_by_patches();
}
