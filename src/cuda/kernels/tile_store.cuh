/* How sums leave tile.cu: straight from the registers. The host deals positions to blocks and rows to columns so that
 * what a lane holds is adjacent in y, which spares shared memory, the scarcest thing here, a second trip. */
#pragma once

#include "tile.cuh"

/* Only Hopper can move registers from the loading half to the multiplying one. */
constexpr int BLOCK_SUMS = (HOPPER ? HOPPER_ROWS : AMPERE_ROWS) / 2;

/* What a lane has of one stripe and 32 rows. */
struct Piece {
    float of[MAX_BLOCKS][LANE_ROWS];
    Point at;
    uint32_t first_row;
    int64_t first_byte;
};

/* Registers have no run-time index, so each piece has code of its own. */
template <int FIRST, int COUNT, class Add> DEVICE void with_sums(const float *sums, uint32_t index, Add add) {
    if constexpr (COUNT == 1) {
        add(sums + FIRST / 2 * 16 + FIRST % 2 * 2);
    } else if (index < FIRST + COUNT / 2) {
        with_sums<FIRST, COUNT / 2>(sums, index, add);
    } else {
        with_sums<FIRST + COUNT / 2, COUNT / 2>(sums, index, add);
    }
}

/* A SIMPLE piece has all of its rows, and each of its sums goes a constant away from the first. */
template <bool SIMPLE> struct Places {
    const tile_arguments &a;
    const Piece &piece;
    uint64_t first;
    bool has_block[MAX_BLOCKS];

    DEVICE Point position(int block) const { return {piece.at.z, piece.at.y, (int)(piece.at.x + block * a.block_x)}; }

    DEVICE Places(const tile_arguments &arguments, const Piece &of_piece, uint64_t tensor)
        : a(arguments), piece(of_piece) {
        int64_t element = 0;
        has_block[0] = !SIMPLE || find_output(a.y, false, piece.first_row, piece.at, element);
        has_block[1] = has_block[0] && a.blocks > 1 && (uint32_t)position(1).x < (uint32_t)a.y.out[2];
        first = tensor + piece.first_byte + element * bytes_of(a.y.type);
    }

    DEVICE bool find(int block, int sum, uint64_t &address) const {
        int64_t element;
        const bool exists =
            SIMPLE || find_output(a.y, true, piece.first_row + a.sum_rows[sum], position(block), element);
        address = first + (SIMPLE ? a.sum_bytes[block][sum] : element * bytes_of(a.y.type));
        return exists;
    }
};

template <int TYPE> DEVICE void load_simple_residual(const tile_arguments &a, Piece &piece) {
    const Places<true> places(a, piece, a.y.residual);
    uint64_t address;
    UNROLLED (b, MAX_BLOCKS)
        if (places.has_block[b])
            UNROLLED (i, LANE_ROWS)
                if (places.find(b, i, address)) piece.of[b][i] = __uint_as_float(load_bits(TYPE, address));
    if (TYPE != LATHE_F32)
        UNROLLED (b, MAX_BLOCKS)
            UNROLLED (i, LANE_ROWS) piece.of[b][i] = number_of(a.y.type, __float_as_uint(piece.of[b][i]));
}

/* Rare enough to go one load at a time. */
DEVICE void load_any_residual(const tile_arguments &a, Piece &piece) {
    ROLLED for (int index = 0; index < (int)a.blocks * LANE_ROWS; index++) {
        uint64_t address;
        if (!Places<false>(a, piece, a.y.residual).find(index / LANE_ROWS, index % LANE_ROWS, address)) continue;
        const float residual = number_of(a.y.type, load_bits(a.y.type, address));
        UNROLLED (b, MAX_BLOCKS)
            UNROLLED (i, LANE_ROWS)
                if (b * LANE_ROWS + i == index) piece.of[b][i] = residual;
    }
}

template <bool IS_F32, bool SIMPLE> DEVICE void store_piece(const tile_arguments &a, const Piece &piece) {
    const Places<SIMPLE> places(a, piece, a.y.address);
    uint64_t address;
    if (SIMPLE && a.store == STORE_PAIRS) {
        if (places.has_block[0])
            UNROLLED (i, LANE_ROWS)
                if (places.find(0, i, address)) {
                    if (IS_F32)
                        global<float2>(address) = {piece.of[0][i], piece.of[1][i]};
                    else
                        global<uint32_t>(address) = pair_of(a.y.type, piece.of[0][i], piece.of[1][i]);
                }
    } else if (a.store == STORE_RUNS) {
        UNROLLED (b, MAX_BLOCKS)
            if (places.has_block[b])
                UNROLLED (run, IS_F32 ? 2 : 1)
                    if (places.find(b, 4 * run, address)) {
                        const float *v = piece.of[b] + 4 * run;
                        const auto pair = [&](int i) { return pair_of(a.y.type, v[i], v[i + 1]); };
                        if (IS_F32)
                            global<float4>(address) = {v[0], v[1], v[2], v[3]};
                        else
                            global<uint4>(address) = {pair(0), pair(2), pair(4), pair(6)};
                    }
    } else {
        UNROLLED (b, MAX_BLOCKS)
            if (places.has_block[b])
                UNROLLED (i, LANE_ROWS)
                    if (places.find(b, i, address)) {
                        if (IS_F32)
                            global<float>(address) = piece.of[b][i];
                        else
                            global<uint16_t>(address) = pair_of(a.y.type, piece.of[b][i], 0);
                    }
    }
}

template <bool SIMPLE> DEVICE void store_piece(const tile_arguments &a, const Piece &piece) {
    if (a.y.type == LATHE_F32)
        store_piece<true, SIMPLE>(a, piece);
    else
        store_piece<false, SIMPLE>(a, piece);
}

DEVICE void describe(const tile_arguments &a, const Job &job, Destination &to) {
    const int64_t first = job.tile.image * a.y.image + job.tile.group * a.y.group;
    to.first_byte = first * bytes_of(a.y.type) + job.split * a.split_bytes;
    to.position_terms = a.panels ? a.position_terms + 8 * ((uint64_t)job.panel * a.grid.width) : 0;
    to.corner = job.tile.corner;
    to.first_row = a.first_row + job.row_tile * a.rows;
}

DEVICE void store_sums(const tile_arguments &a, const Destination &to, const float *sums, float unscale) {
    ROLLED for (uint32_t index = 0; index < a.rows / 16; index++) {
        const uint32_t thread = thread_afresh(), team = thread / TEAM, lane = thread % WARP;
        const uint32_t stripe = thread % TEAM / WARP * 2 + index % 2,
                       row = index / 2 * LEAST_ROWS + ROW_OF_SUM(a.run, lane, 0);
        const uint32_t y = team * a.team.y + stripe * a.stripe.y,
                       x = team * a.team.x + stripe * a.stripe.x + lane / 4 * a.lane_x;
        Piece piece = {
            {}, {to.corner.z, (int)(to.corner.y + y), (int)(to.corner.x + x)}, to.first_row + row, to.first_byte};
        const bool simple = !a.y.transposed && to.first_row + (index / 2 + 1) * LEAST_ROWS <= (uint32_t)a.y.rows;
        if (a.y.residual) {
            if (!simple)
                load_any_residual(a, piece);
            else if (a.y.type == LATHE_F32)
                load_simple_residual<LATHE_F32>(a, piece);
            else
                load_simple_residual<LATHE_F16>(a, piece);
        }
        float scales[MAX_BLOCKS] = {unscale, unscale};
        if (a.panels)
            UNROLLED (b, MAX_BLOCKS)
                if (b < (int)a.blocks) scales[b] = global<float>(to.position_terms + 8 * (x + b * a.block_x));
        with_sums<0, BLOCK_SUMS / LANE_ROWS>(sums, index, [&](const float *own) {
            UNROLLED (pair, LANE_ROWS / 2) {
                const float4 two = *(const float4 *)&to.row_terms[row + a.sum_rows[pair / 2 * 4] + pair % 2 * 2];
                UNROLLED (b, MAX_BLOCKS) {
                    float *v = piece.of[b] + 2 * pair;
                    v[0] = fma_in_place(own[b * BLOCK_SUMS + 4 * pair], two.x * scales[b], v[0] + two.y);
                    v[1] = fma_in_place(own[b * BLOCK_SUMS + 4 * pair + 1], two.z * scales[b], v[1] + two.w);
                }
            }
        });
        activate<LANE_ROWS>(a.y, piece.of[0]);
        if (a.blocks > 1) activate<LANE_ROWS>(a.y, piece.of[1]);
        if (simple)
            store_piece<true>(a, piece);
        else
            store_piece<false>(a, piece);
    }
}
