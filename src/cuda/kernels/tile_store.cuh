/* How sums leave tile.cu: straight from the registers. The host deals positions to blocks and rows to columns so that
 * what a lane holds is adjacent in y, which spares shared memory a second trip. A sum's address is that of its position
 * plus that of its row, in every layout and for every phase of a transposed convolution. */
#pragma once

#include "tile.cuh"

/* Only Hopper can move registers from the loading threads to the multiplying ones. */
constexpr int MOST_ROWS = HOPPER ? HOPPER_ROWS : AMPERE_ROWS, BANDS = MOST_ROWS / LEAST_ROWS;

/* Of each band of LEAST_ROWS rows, a lane has LANE_ROWS, at one position of each block in each of two stripes. */
struct Sums {
    float of_block[MAX_BLOCKS][MOST_ROWS / 2];

    DEVICE float &at(int band, int row, int stripe, int block) {
        return of_block[block][band * 2 * LANE_ROWS + row / 2 * 4 + stripe * 2 + row % 2];
    }
};

/* Testing the first too keeps its sums in their registers, like those of the others. */
#define EACH_BAND(band)                                                                                                \
    UNROLLED (band, BANDS)                                                                                             \
        if (band * LEAST_ROWS >= (int)a.rows)                                                                          \
            break;                                                                                                     \
        else

/* A lane's view of its team's rows. */
struct OwnRows {
    const float2 *terms;
    const int64_t *bytes;
    const uint32_t *flags;
};

DEVICE OwnRows own_rows() {
    const uint32_t thread = thread_afresh(), first = thread % 4 * LANE_ROWS;
    const Rows &rows = header().rows[thread / TEAM];
    return {rows.terms + first, rows.bytes + first, rows.flags + first};
}

DEVICE uint32_t entry_of(int band, int row) { return band * LEAST_ROWS + row; }

/* Each thread of a team does one. */
DEVICE void describe_row(const tile_arguments &a, const Job &job) {
    const uint32_t thread = thread_afresh(), entry = thread % TEAM;
    Rows &rows = header().rows[thread / TEAM];
    const uint32_t in_tile = entry / LEAST_ROWS * LEAST_ROWS + ROW_OF_SUM(a.run, entry / LANE_ROWS, entry % LANE_ROWS);
    float2 terms = {};
    if (entry < a.rows)
        terms = global<float2>(a.row_terms + sizeof terms * ((uint64_t)job.weight_panel * a.rows + in_tile));
    uint32_t row = job.first_row + in_tile, flags = NO_POSITION | (row < (uint32_t)a.y.rows ? 0 : NO_ROW);
    const uint32_t inner_filter = take(row, a.inner_filters);
    int64_t bytes = 0;
    for (int axis = 2; axis >= 0; axis--) {
        const int beyond_crop = take(row, a.y.phases[axis]) - a.y.crop[axis];
        if (beyond_crop < 0) flags |= BEFORE_AXIS << 2 * axis;
        if (beyond_crop >= a.last_phases[axis]) flags |= BEYOND_AXIS << 2 * axis;
        bytes += beyond_crop * a.phase_bytes[axis];
    }
    rows.bytes[entry] = bytes + (row + inner_filter) * a.y.filter * bytes_of(a.y.type);
    rows.flags[entry] = flags;
    rows.terms[entry] = {terms.x, job.split ? 0 : terms.y};
}

/* From the corner of the tile. */
DEVICE Point position_of(const tile_arguments &a, int stripe, int block) {
    const uint32_t thread = thread_afresh(), team = thread / TEAM, in_team = thread % TEAM / WARP * 2 + stripe;
    return {0, (int)(team * a.team.y + in_team * a.stripe.y),
            (int)(team * a.team.x + in_team * a.stripe.x + thread % WARP / 4 * a.lane_x + block * a.block_x)};
}

/* Of one of a lane's positions. */
struct Place {
    int64_t bytes;
    uint32_t flags;
};

DEVICE Place place_of(const tile_arguments &a, const Job &job, int stripe, int block) {
    const Point at = position_of(a, stripe, block);
    return {job.y_bytes + (uint32_t)at.y * a.position_bytes[1] + (uint32_t)at.x * a.position_bytes[2],
            NO_ROW | position_flags(a.y, 0, job.corner.z) | position_flags(a.y, 1, job.corner.y + at.y) |
                position_flags(a.y, 2, job.corner.x + at.x)};
}

DEVICE float scale_of(const tile_arguments &a, const Job &job, int stripe, int block) {
    const uint64_t line = (uint64_t)job.panel * a.grid.width + position_of(a, stripe, block).x;
    return global<float>(a.position_terms + sizeof(float2) * line);
}

/* Stores what is adjacent under STORE, from `sum(row, block)`, if it has a place. */
template <int STORE, bool IS_F32, class Sum>
DEVICE void store_some(const tile_arguments &a, const OwnRows &rows, uint32_t entry, const Place &place, Sum sum) {
    const uint64_t to = place.bytes + rows.bytes[entry];
    const auto store = [&](auto bits) { store_unless(place.flags & rows.flags[entry], to, bits); };
    const auto pair = [&](int row) { return pair_of(a.y.type, sum(row, 0), sum(row + 1, 0)); };
    if constexpr (STORE == STORE_SINGLES && IS_F32) store(sum(0, 0));
    if constexpr (STORE == STORE_SINGLES && !IS_F32) store((uint16_t)pair_of(a.y.type, sum(0, 0), 0));
    if constexpr (STORE == STORE_PAIRS && IS_F32) store(float2{sum(0, 0), sum(0, 1)});
    if constexpr (STORE == STORE_PAIRS && !IS_F32) store(pair_of(a.y.type, sum(0, 0), sum(0, 1)));
    if constexpr (STORE == STORE_RUNS && IS_F32) store(float4{sum(0, 0), sum(1, 0), sum(2, 0), sum(3, 0)});
    if constexpr (STORE == STORE_RUNS && !IS_F32) store(uint4{pair(0), pair(2), pair(4), pair(6)});
}

/* Calls `visit` with the way of storing and y's width as constants, and the rows and blocks of one store. */
template <int STORE, bool IS_F32> struct Way {
    static constexpr int store = STORE, is_f32 = IS_F32;
    static constexpr int rows = STORE != STORE_RUNS ? 1 : IS_F32 ? 4 : 8, blocks = STORE == STORE_PAIRS ? 2 : 1;
};

template <int STORE = STORE_RUNS, class Visit> DEVICE void with_way(const tile_arguments &a, Visit visit) {
    if constexpr (STORE != STORE_SINGLES)
        if (a.store != STORE) return with_way<STORE - 1>(a, visit);
    return a.y.type == LATHE_F32 ? visit(Way<STORE, true>()) : visit(Way<STORE, false>());
}

/* ---- The usual ending, in straight code ---- */

/* The two scales are multiplied first, since a sum times either could overflow. */
DEVICE void add_bias(const tile_arguments &a, const OwnRows &rows, Sums &sums, const float (*of_x)[MAX_BLOCKS]) {
    EACH_BAND (band)
        UNROLLED (row, LANE_ROWS) {
            const float2 terms = rows.terms[entry_of(band, row)];
            UNROLLED (stripe, 2)
                UNROLLED (b, MAX_BLOCKS) {
                    float &sum = sums.at(band, row, stripe, b);
                    sum = fmaf(sum, terms.x * of_x[stripe][b], terms.y);
                }
        }
}

DEVICE void store_straight(const tile_arguments &a, const Job &job, const OwnRows &rows, float unscale, Sums &sums) {
    float scales[2][MAX_BLOCKS];
    UNROLLED (stripe, 2)
        UNROLLED (b, MAX_BLOCKS)
            scales[stripe][b] = a.panels && b < (int)a.blocks ? scale_of(a, job, stripe, b) : unscale;
    add_bias(a, rows, sums, scales);
    if (a.y.activation)
        EACH_BAND (band)
            UNROLLED (b, MAX_BLOCKS) rectify<2 * LANE_ROWS>(a.y, &sums.at(band, 0, 0, b));
    with_way(a, [&](auto way) {
        UNROLLED (turn, MAX_BLOCKS / way.blocks) {
            if (turn && a.blocks == 1) break;
            Place places[2];
            UNROLLED (stripe, 2) {
                places[stripe] = place_of(a, job, stripe, turn);
                places[stripe].bytes += a.y.address;
            }
            EACH_BAND (band)
                UNROLLED (run, LANE_ROWS / way.rows)
                    UNROLLED (stripe, 2)
                        store_some<way.store, way.is_f32>(
                            a, rows, entry_of(band, run * way.rows), places[stripe],
                            [&](int row, int b) { return sums.at(band, run * way.rows + row, stripe, turn + b); });
        }
    });
}

/* ---- With a residual or a long activation: a loop over pieces, each of one band and stripe ---- */

/* Registers have no run-time index, so each piece has code of its own. */
template <int FIRST = 0, int COUNT = 2 * BANDS, class Visit> DEVICE void with_piece(uint32_t piece, Visit visit) {
    if constexpr (COUNT == 1)
        visit(FIRST / 2, FIRST % 2);
    else if (piece < FIRST + COUNT / 2)
        with_piece<FIRST, COUNT / 2>(piece, visit);
    else
        with_piece<FIRST + COUNT / 2, COUNT / 2>(piece, visit);
}

template <int TYPE>
DEVICE void load_residual(const tile_arguments &a, const OwnRows &rows, int band, const Place &place, float *values) {
    UNROLLED (row, LANE_ROWS)
        if (!(place.flags & rows.flags[entry_of(band, row)]))
            values[row] =
                __uint_as_float(load_bits(TYPE, a.y.residual + place.bytes + rows.bytes[entry_of(band, row)]));
}

DEVICE void store_piece(const tile_arguments &a, const Job &job, const OwnRows &rows, float unscale, Sums &sums,
                        uint32_t piece) {
    const int band = piece / 2, stripe = piece % 2;
    const auto own_place = [&](int b) {
        return b < (int)a.blocks ? place_of(a, job, stripe, b) : Place{0, NO_POSITION};
    };
    float values[MAX_BLOCKS][LANE_ROWS] = {}, scales[MAX_BLOCKS];
    if (a.y.residual && a.y.type == LATHE_F32) {
        UNROLLED (b, MAX_BLOCKS) load_residual<LATHE_F32>(a, rows, band, own_place(b), values[b]);
    } else if (a.y.residual) {
        UNROLLED (b, MAX_BLOCKS) load_residual<LATHE_F16>(a, rows, band, own_place(b), values[b]);
        UNROLLED (b, MAX_BLOCKS)
            UNROLLED (row, LANE_ROWS) values[b][row] = narrow_number_of(a.y.type, __float_as_uint(values[b][row]));
    }
    UNROLLED (b, MAX_BLOCKS) scales[b] = a.panels && b < (int)a.blocks ? scale_of(a, job, stripe, b) : unscale;
    with_piece(piece, [&](int own_band, int own_stripe) {
        UNROLLED (row, LANE_ROWS) {
            const float2 terms = rows.terms[entry_of(own_band, row)];
            UNROLLED (b, MAX_BLOCKS)
                values[b][row] =
                    fma_in_place(sums.at(own_band, row, own_stripe, b), terms.x * scales[b], values[b][row] + terms.y);
        }
    });
    activate<LANE_ROWS>(a.y, values[0]);
    if (a.blocks > 1) activate<LANE_ROWS>(a.y, values[1]);
    Place places[MAX_BLOCKS];
    UNROLLED (b, MAX_BLOCKS) {
        places[b] = own_place(b);
        places[b].bytes += a.y.address;
    }
    with_way(a, [&](auto way) {
        UNROLLED (run, LANE_ROWS / way.rows)
            UNROLLED (turn, MAX_BLOCKS / way.blocks)
                store_some<way.store, way.is_f32>(
                    a, rows, entry_of(band, run * way.rows), places[turn],
                    [&](int row, int b) { return values[turn + b][run * way.rows + row]; });
    });
}

DEVICE void store_sums(const tile_arguments &a, const Job &job, float unscale, Sums &sums) {
    if (!a.y.residual && a.y.activation <= LATHE_LEAKY_RELU) return store_straight(a, job, own_rows(), unscale, sums);
    ROLLED for (uint32_t piece = 0; piece < 2 * a.rows / LEAST_ROWS; piece++)
        store_piece(a, job, own_rows(), unscale, sums, piece);
}
