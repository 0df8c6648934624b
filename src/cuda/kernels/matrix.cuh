/* Reading a matmul's w. Where the type is a constant, the other formats' code falls away. */
#pragma once

#include "form.cuh"

constexpr int BLOCK_CELLS = 4, UNIT_SLOTS = BAND_ROWS * UNIT_BLOCKS;

DEVICE int code_of_zero(int type) {
    return type == LATHE_Q5_0 ? 16 : type == LATHE_Q6_K ? 32 : type == LATHE_Q4_0 || type == LATHE_INT4 ? 8 : 0;
}

/* ---- As pack/blocks.c lays it out ---- */

DEVICE int high_bytes(int type) {
    return type == LATHE_Q5_0 ? 4 : type == LATHE_Q6_K ? 8 : type == LATHE_Q8_0 ? 16 : 0;
}
DEVICE int scale_bytes(int type) { return type == LATHE_INT4 ? 4 : 2; }

struct Block {
    uint32_t low[4], high[4], scales, factors;
};

/* Bands and units count on through the groups. A warp's 32 slots are adjacent in each plane. */
DEVICE Block load_block(const matrix &w, int type, uint64_t unit, uint32_t slot_in_unit) {
    const uint64_t slot = unit * UNIT_SLOTS + slot_in_unit, factors = unit / 2 * BAND_ROWS + slot_in_unit / UNIT_BLOCKS;
    Block block = {};
    load_four(w.address + slot * 16, block.low);
    if (type == LATHE_Q8_0) load_four(w.high + slot * 16, block.high);
    if (type == LATHE_Q5_0) block.high[0] = global<uint32_t>(w.high + slot * 4);
    if (type == LATHE_Q6_K) {
        const uint2 two = global<uint2>(w.high + slot * 8);
        block.high[0] = two.x, block.high[1] = two.y;
    }
    block.scales = load_bits(type == LATHE_INT4 ? LATHE_F32 : LATHE_F16, w.scales + slot * scale_bytes(type));
    if (type == LATHE_Q4_K) block.factors = global<uint32_t>(w.factors + factors * 4);
    if (type == LATHE_Q6_K) block.factors = global<uint16_t>(w.factors + factors * 2);
    return block;
}

/* Codes 4 * word to 4 * word + 3 of one half of the block, as signed bytes. */
DEVICE uint32_t code_word(int type, const Block &block, int half, int word) {
    if (type == LATHE_Q8_0) return half ? block.high[word] : block.low[word];
    const uint32_t codes = block.low[word] >> 4 * half & 0x0f0f0f0f;
    if (type == LATHE_Q5_0) return codes | (block.high[0] >> (4 * half + word) & 0x01010101) << 4;
    if (type == LATHE_Q6_K) return codes | ((half ? block.high[1] : block.high[0]) >> 2 * word & 0x03030303) << 4;
    return codes;
}

/* A value is its half's scale times (code - zero), less the offset. */
DEVICE float scale_of(int type, const Block &block, int half) {
    if (type == LATHE_Q4_K) return from_f16(block.factors) * (float)(block.scales & 255);
    if (type == LATHE_Q6_K) return from_f16(block.factors) * (float)(int8_t)(block.scales >> 8 * half);
    return number_of(type == LATHE_INT4 ? LATHE_F32 : LATHE_F16, block.scales);
}

DEVICE float offset_of(int type, const Block &block) {
    return type == LATHE_Q4_K ? from_f16(block.factors >> 16) * (float)(block.scales >> 8) : 0;
}

/* One of a block's cells, times a gain that fits its row to f16. Only a block of zeros can have a scale too large for
 * that. A byte under the exponent of 2^23 is that number plus the byte, which is quicker than a conversion. */
DEVICE Values block_values(int type, const Block &block, int cell, float gain) {
    const float scale = scale_of(type, block, cell / 2), offset = offset_of(type, block);
    if (gain > 1 && fmaxf(fabsf(scale), fabsf(offset)) * gain > 0x1p100F) gain = 0;
    const float zero = 0x1p23F + (float)(type == LATHE_Q8_0 ? 128 : code_of_zero(type));
    Values values;
    UNROLLED (word, 2) {
        uint32_t codes = cell % 2 ? code_word(type, block, cell / 2, 2 + word) : code_word(type, block, cell / 2, word);
        if (type == LATHE_Q8_0) codes ^= 0x80808080;
        UNROLLED (j, 4)
            values.of[4 * word + j] =
                fmaf(__uint_as_float(__byte_perm(codes, 0x4b000000, 0x7440 + j)) - zero, scale * gain, -offset * gain);
    }
    return values;
}

DEVICE Values packed_values(const matrix &w, uint32_t group, uint32_t row, uint32_t cell) {
    const uint32_t index = cell / BLOCK_CELLS;
    const uint64_t unit = ((uint64_t)group * w.bands + row / BAND_ROWS) * w.units + index / UNIT_BLOCKS;
    const Block block = load_block(w, w.type, unit, row % BAND_ROWS * UNIT_BLOCKS + index % UNIT_BLOCKS);
    return block_values(w.type, block, cell % BLOCK_CELLS, 1);
}

/* ---- As the caller stores it: see base/quant.c ---- */

DEVICE uint32_t byte_at(uint64_t address) { return global<uint8_t>(address); }
DEVICE float f16_at(uint64_t address) { return from_f16(global<uint16_t>(address)); }

/* Every format has a cell's codes, or parts of them, at one shift in eight adjacent bytes. */
DEVICE void add_bits(uint64_t address, int shift, int width, int to, int *codes) {
    UNROLLED (pair, CELL / 2) {
        const uint32_t two = global<uint16_t>(address + 2 * pair) >> shift;
        UNROLLED (j, 2) codes[2 * pair + j] |= (two >> 8 * j & ((1 << width) - 1)) << to;
    }
}

DEVICE Values stored_quantised_values(const matrix &w, uint32_t group, uint32_t row, uint32_t cell) {
    const uint32_t blocks = w.length / (BLOCK_CELLS * CELL), part = cell % BLOCK_CELLS,
                   in_unit = cell / BLOCK_CELLS % 8;
    const uint64_t block = ((uint64_t)group * w.rows + row) * blocks + cell / BLOCK_CELLS;
    int codes[CELL] = {};
    float scale, offset = 0;
    if (w.type == LATHE_INT4) {
        const uint64_t all = (uint64_t)w.rows * blocks, nibbles = w.address + group * all * 20;
        UNROLLED (j, CELL) {
            const uint64_t column = cell * CELL + j,
                           at = w.along_m ? column * w.rows + row : (uint64_t)row * w.length + column;
            codes[j] = byte_at(nibbles + at / 2) >> at % 2 * 4 & 15;
        }
        scale = global<float>(nibbles + all * 16 + ((uint64_t)(cell / BLOCK_CELLS) * w.rows + row) * 4);
    } else if (w.type == LATHE_Q4_K) {
        const uint64_t unit = w.address + block / 8 * 144, six = unit + 4 + in_unit % 4;
        const uint32_t first = byte_at(six), second = byte_at(six + 4), third = byte_at(six + 8);
        add_bits(unit + 16 + in_unit / 2 * 32 + part * CELL, in_unit % 2 * 4, 4, 0, codes);
        scale = f16_at(unit) * (float)(in_unit < 4 ? first & 63 : (third & 15) | first >> 6 << 4);
        offset = f16_at(unit + 2) * (float)(in_unit < 4 ? second & 63 : third >> 4 | second >> 6 << 4);
    } else if (w.type == LATHE_Q6_K) {
        const uint64_t unit = w.address + block / 8 * 210;
        add_bits(unit + in_unit / 4 * 64 + in_unit % 2 * 32 + part * CELL, in_unit % 4 / 2 * 4, 4, 0, codes);
        add_bits(unit + 128 + in_unit / 4 * 32 + part * CELL, in_unit % 4 * 2, 2, 4, codes);
        scale = f16_at(unit + 208) * (float)(int8_t)byte_at(unit + 192 + 2 * in_unit + part / 2);
    } else if (w.type == LATHE_Q8_0) {
        add_bits(w.address + block * 34 + 2 + part * CELL, 0, 8, 0, codes);
        UNROLLED (j, CELL) codes[j] = (int8_t)codes[j];
        scale = f16_at(w.address + block * 34);
    } else {
        const uint32_t fifth_bytes = w.type == LATHE_Q5_0 ? 4 : 0;
        const uint64_t unit = w.address + block * (18 + fifth_bytes);
        const uint32_t fifth_bits = fifth_bytes ? byte_at(unit + 2 + part) : 0;
        add_bits(unit + 2 + fifth_bytes + part % 2 * CELL, part / 2 * 4, 4, 0, codes);
        UNROLLED (j, CELL) codes[j] |= (fifth_bits >> j & 1) << 4;
        scale = f16_at(unit);
    }
    Values values;
    UNROLLED (j, CELL) values.of[j] = scale * (float)(codes[j] - code_of_zero(w.type)) - offset;
    return values;
}

DEVICE Cell stored_dense_cell(const matrix &w, bool wide, uint32_t group, uint32_t row, uint32_t cell) {
    const int size = bytes_of(w.type);
    const uint64_t first = ((uint64_t)group * w.rows + row) * w.length + cell * CELL;
    return load_cell(w.type, wide, w.address + first * size, size, w.length - cell * CELL);
}

/* Zeros past the end of the row. */
DEVICE Values matrix_values(const matrix &w, uint32_t group, uint32_t row, uint32_t cell) {
    if (w.type < LATHE_Q4_0) return values_of(w.type, w.wide, stored_dense_cell(w, w.wide, group, row, cell));
    if (cell * CELL >= (uint32_t)w.length) return {};
    return w.scales ? packed_values(w, group, row, cell) : stored_quantised_values(w, group, row, cell);
}

DEVICE float bias_of(const matrix &w, uint32_t row) {
    return w.bias ? global<float>(w.bias + (uint64_t)row * (w.scales ? 8 : 4)) : 0;
}
