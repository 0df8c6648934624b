// Weights a block at a time: 32 quantised values, or 8 dense ones. However they are stored, fetch_block() gives the
// same Block, and the functions at the end decode it for every kernel.
const uint Q4_0 = 3, Q5_0 = 4, Q8_0 = 5, Q4_K = 6, Q6_K = 7, INT4 = 8;
const bool QUANTISED = W_TYPE >= Q4_0;
const uint BLOCK = QUANTISED ? 32 : 8, BLOCKS = CEIL_DIV(CHANNELS, BLOCK);

struct Block {
    uvec4 low;    // byte i has four bits of value i, and above them four of value i + 16; or the first 16 bytes
    uvec4 high;   // what is left of each value
    uint scales;  // an f16 or f32, or two bytes in the K formats
    uint factors; // of the K formats: f16s that eight blocks share
};

// ---- As pack/blocks.c packs them: a plane for each part. GROUP_ROWS x GROUP_BLOCKS blocks are adjacent.

const uint PADDED_ROWS = CEIL_DIV(FILTERS, 32) * 32, PADDED_BLOCKS = CEIL_DIV(BLOCKS, GROUP_BLOCKS) * GROUP_BLOCKS;
const uint HIGH_BYTES = W_TYPE == Q5_0 ? 4 : W_TYPE == Q6_K ? 8 : W_TYPE == Q8_0 ? 16 : 0, SCALE_BYTES = W_TYPE == INT4 ? 4 : 2;

uint64_t blocks_address() { return args.w + uint64_t(GROUPS * PADDED_ROWS) * 8; } // after the row terms

// In a plane whose blocks take `bytes` each, and within a group start `apart`.
uint64_t offset_in_plane(uint row, uint index, uint bytes, uint apart) {
    uint64_t groups = uint64_t(row / GROUP_ROWS) * (PADDED_BLOCKS / GROUP_BLOCKS) + index / GROUP_BLOCKS;
    return groups * (GROUP_ROWS * GROUP_BLOCKS * bytes) + (row % GROUP_ROWS * GROUP_BLOCKS + index % GROUP_BLOCKS) * apart;
}

uint64_t offset_in_factors(uint row, uint index) {
    const uint BYTES = W_TYPE == Q4_K ? 4 : 2;
    return (uint64_t(row / GROUP_ROWS) * (BLOCKS / 8) + index / 8) * (GROUP_ROWS * BYTES) + row % GROUP_ROWS * BYTES;
}

// A block is at a thread's own row and index, and `on` by some more of each. Apart, those make one address that stays in
// a register, and offsets that are mostly constants. Adding them must not carry out of a group, or of the eight blocks
// that share factors.
uint64_t address_in_plane(uint64_t plane, uint row, uint index, uvec2 on, uint bytes, uint apart) {
    return plane + offset_in_plane(row, index, bytes, apart) + offset_in_plane(0, on.y, bytes, apart) + offset_in_plane(on.x, 0, bytes, apart);
}

Block fetch_packed(uint row, uint index, uvec2 on) {
    uint64_t all_slots = uint64_t(GROUPS * PADDED_ROWS) * PADDED_BLOCKS, plane = blocks_address();
    uint64_t low = address_in_plane(plane, row, index, on, 16, 4 * LOAD_WORDS);
    plane += all_slots * 16;
    uint64_t high = address_in_plane(plane, row, index, on, HIGH_BYTES, HIGH_BYTES);
    plane += all_slots * HIGH_BYTES;
    uint64_t scales = address_in_plane(plane, row, index, on, SCALE_BYTES, SCALE_BYTES);
    plane += all_slots * SCALE_BYTES;
    uint64_t factors = plane + offset_in_factors(row, index) + offset_in_factors(0, on.y) + offset_in_factors(on.x, 0);

    Block block;
    if (LOAD_WORDS == 4) block.low = load128(low);
    else UNROLLED(word, 4) block.low[word] = load32(low + word * GROUP_ROWS * GROUP_BLOCKS * 4);
    if (HIGH_BYTES == 4) block.high.x = load32(high);
    if (HIGH_BYTES == 8) block.high.xy = load64(high);
    if (HIGH_BYTES == 16) block.high = load128(high);
    block.scales = SCALE_BYTES == 4 ? load32(scales) : load16(scales);
    if (W_TYPE == Q4_K) block.factors = load32(factors);
    if (W_TYPE == Q6_K) block.factors = load16(factors);
    return block;
}

// ---- As the caller stores them: see base/quant.c.

uint load_halves(uint64_t address) { return load16(address) | load16(address + 2) << 16; }

uvec4 load_unaligned(uint64_t address) {
    uvec4 words;
    UNROLLED(word, 4) words[word] = load_halves(address + 4 * word);
    return words;
}

// From 32 bytes that have a value each in the nibble at `shift`.
uvec4 gather_nibbles(uint64_t address, uint shift) {
    return load_unaligned(address) >> shift & 0x0f0f0f0f | (load_unaligned(address + 16) >> shift & 0x0f0f0f0f) << 4;
}

Block fetch_gguf(uint64_t unit, uint index) {
    Block block;
    if (W_TYPE == Q4_K) {
        uvec3 six = uvec3(load32(unit + 4), load32(unit + 8), load32(unit + 12)) >> index % 4 * 8 & 255;
        uvec2 pair = index < 4 ? six.xy & 63 : uvec2(six.z & 15, six.z >> 4) | six.xy >> 6 << 4;
        block.low = gather_nibbles(unit + 16 + index / 2 * 32, index % 2 * 4);
        block.scales = pair.x | pair.y << 8;
        block.factors = load32(unit);
    } else if (W_TYPE == Q6_K) {
        block.low = gather_nibbles(unit + index / 4 * 64 + index % 2 * 32, index % 4 / 2 * 4);
        UNROLLED(side, 2) {
            uvec4 pairs = load_unaligned(unit + 128 + index / 4 * 32 + 16 * side) >> index % 4 * 2 & 0x03030303;
            block.high[side] = pairs.x | pairs.y << 2 | pairs.z << 4 | pairs.w << 6;
        }
        block.scales = load16(unit + 192 + 2 * index);
        block.factors = load16(unit + 208);
    } else {
        block.low = load_unaligned(unit + (W_TYPE == Q5_0 ? 6 : 2));
        block.high = W_TYPE == Q8_0 ? load_unaligned(unit + 18) : uvec4(0);
        // The product spreads four bits over four bytes.
        if (W_TYPE == Q5_0) UNROLLED(word, 8) block.high.x |= ((load_halves(unit + 2) >> 4 * word & 15) * 0x00204081 & 0x01010101) << word;
        block.scales = load16(unit);
    }
    return block;
}

Block fetch_int4(uint64_t matrix, uint row, uint index) {
    Block block;
    block.low = uvec4(0);
    UNROLLED(i, 32) {
        uint64_t nibble = NIBBLES_ALONG_M ? uint64_t(index * 32 + i) * FILTERS + row : uint64_t(row) * CHANNELS + index * 32 + i / 8 * 8;
        uint code = load32(matrix + nibble / 8 * 4) >> (NIBBLES_ALONG_M ? row : i) % 8 * 4 & 15;
        block.low[i % 16 / 4] |= code << i % 4 * 8 + i / 16 * 4;
    }
    block.scales = load32(matrix + uint64_t(FILTERS) * CHANNELS / 2 + (uint64_t(index) * FILTERS + row) * 4);
    return block;
}

Block fetch_dense(uint64_t matrix, uint64_t row, uint index) {
    const uint BYTES = W_TYPE == F32 ? 4 : 2;
    uint64_t address = matrix + (row * CHANNELS + index * BLOCK) * BYTES;
    Block block;
    if (CHANNELS % BLOCK == 0 && matrix % 16 == 0) {
        block.low = load128(address);
        if (W_TYPE == F32) block.high = load128(address + 16);
        return block;
    }
    block.low = uvec4(0);
    UNROLLED(i, 8) {
        uint bits = index * BLOCK + i < CHANNELS ? load_bits(W_TYPE, address + i * BYTES) : 0;
        if (W_TYPE != F32) block.low[i / 2] |= bits << i % 2 * 16;
        else if (i < 4) block.low[i % 4] = bits;
        else block.high[i % 4] = bits;
    }
    return block;
}

// In a w whose rows have `blocks` each.
Block fetch_gguf_row(uint64_t overall_row, uint blocks, uint index) {
    const uint UNIT_BYTES = W_TYPE == Q4_0 ? 18 : W_TYPE == Q5_0 ? 22 : W_TYPE == Q8_0 ? 34 : W_TYPE == Q4_K ? 144 : 210;
    const uint UNIT_BLOCKS = W_TYPE == Q4_K || W_TYPE == Q6_K ? 8 : 1;
    return fetch_gguf(args.w + (overall_row * (blocks / UNIT_BLOCKS) + index / UNIT_BLOCKS) * UNIT_BYTES, index % UNIT_BLOCKS);
}

Block fetch_block(uint group, uint row, uint index, uvec2 on) {
    if (!AS_STORED) return fetch_packed(group * PADDED_ROWS + row, index, on);
    row += on.x, index += on.y;
    uint64_t overall_row = uint64_t(group) * FILTERS + row;
    if (!QUANTISED) return fetch_dense(args.w, overall_row, index);
    if (W_TYPE == INT4) return fetch_int4(args.w + uint64_t(group) * FILTERS * BLOCKS * 20, row, index);
    return fetch_gguf_row(overall_row, BLOCKS, index);
}

// ---- Decoding: value i is block_scales()[i / 16] * (code i - CODE_ZERO) - block_offset().

const int CODE_ZERO = W_TYPE == Q5_0 ? 16 : W_TYPE == Q6_K ? 32 : W_TYPE == Q4_0 || W_TYPE == INT4 ? 8 : 0;

// Codes 4 * word to 4 * word + 3, as signed bytes.
uint code_word(Block block, uint word) {
    if (W_TYPE == Q8_0) return word < 4 ? block.low[word % 4] : block.high[word % 4];
    uint codes = block.low[word % 4] >> word / 4 * 4 & 0x0f0f0f0f;
    if (W_TYPE == Q5_0) codes |= (word < 4 ? block.high.x << 4 - word : block.high.x >> word - 4) & 0x10101010;
    if (W_TYPE == Q6_K) codes |= (word % 4 < 3 ? block.high[word / 4] << 4 - word % 4 * 2 : block.high[word / 4] >> 2) & 0x30303030;
    return codes;
}

// For the trick of putting a code into the low bits of a float: the codes made unsigned, and their zero then.
uint unsigned_codes(Block block, uint word) { return code_word(block, word) ^ (W_TYPE == Q8_0 ? 0x80808080 : 0); }
const int UNSIGNED_ZERO = W_TYPE == Q8_0 ? 128 : CODE_ZERO;

vec2 block_scales(Block block) {
    if (W_TYPE == Q4_K) return vec2(unpackHalf2x16(block.factors).x * float(block.scales & 255));
    if (W_TYPE == Q6_K)
        return unpackHalf2x16(block.factors).x * vec2(bitfieldExtract(int(block.scales), 0, 8), bitfieldExtract(int(block.scales), 8, 8));
    return vec2(number_of(W_TYPE == INT4 ? F32 : F16, block.scales));
}

float block_offset(Block block) { return W_TYPE == Q4_K ? unpackHalf2x16(block.factors).y * float(block.scales >> 8) : 0; }

// Values 4 * word to 4 * word + 3.
vec4 block_values(Block block, uint word) {
    vec4 values;
    UNROLLED(i, 4) {
        if (W_TYPE == F32) values[i] = uintBitsToFloat(word == 0 ? block.low[i] : block.high[i]);
        else if (!QUANTISED) values[i] = number_of(W_TYPE, block.low[(2 * word + i / 2) % 4] >> i % 2 * 16);
        else values[i] = uintBitsToFloat(0x4b000000 | unsigned_codes(block, word) >> 8 * i & 255) - float(0x800000 + UNSIGNED_ZERO);
    }
    return QUANTISED ? values * block_scales(block)[word / 4] - block_offset(block) : values;
}
