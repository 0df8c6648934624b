// Quantised weights, decoded in registers, straight into matrices. A lane of a matrix holds a few rows, and in each the
// same few k: its class. The order of a sum is free, so over a span of steps all of a class is one block. A lane then
// loads whole blocks as a mat-vec does, and stage.glsl puts x in the order to match.

const uint CLASS_K = FRAGMENT_K / K_CLASSES, OWN_ROWS = 2 * WEIGHT_WORDS / CLASS_K, SPAN_STEPS = 32 / CLASS_K;
const uint SPANS = CEIL_DIV(BLOCKS, K_CLASSES), RING = AHEAD + 1;

// A lane's first row, and how far on its others are.
uint own_row() { return row_fragment(0, ROW_FRAGMENTS) * FRAGMENT_M + lane_index() / ROW_DIVISOR % (FRAGMENT_M / OWN_ROWS); }
uint rows_on(uint m, uint slot) { return fragments_on(m, ROW_FRAGMENTS) * FRAGMENT_M + slot * ROW_STEP; }

Block blocks[RING][TEAM_M][OWN_ROWS];
float gains[TEAM_M][OWN_ROWS];

// Past the last block x is zero.
void fetch_blocks(uint ring_slot, uint span) {
    uint index = lane_index() / CLASS_DIVISOR % K_CLASSES, on = span * K_CLASSES;
    if (PADDED_BLOCKS % K_CLASSES != 0) index = min(index + on, BLOCKS - 1), on = 0;
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS) blocks[ring_slot][m][slot] = fetch_block(group, own_row(), index, uvec2(rows_on(m, slot), on));
}

// The scale of a row is a power of two, and so is its inverse.
void fetch_gains() {
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS)
        gains[m][slot] = uintBitsToFloat(0x7f000000 - load32(args.w + uint64_t(group * PADDED_ROWS + own_row()) * 8 + rows_on(m, slot) * 8));
    fetch_row_terms(PADDED_ROWS / FRAGMENT_M);
}

// What turns a block's codes into f16: (code - zero) * scale - offset.
struct Decoder {
    f16vec2 zero, scales, offset;
};
Decoder decoders[TEAM_M][OWN_ROWS];

Decoder decoder_of(Block block, float gain) {
    vec2 scales = block_scales(block);
    float zero = UNSIGNED_ZERO, offset = block_offset(block);
    if (W_TYPE == Q4_K) { // taking the whole part of the offset off the codes keeps it from cancelling in f16
        zero = scales.x == 0 ? 0 : clamp(round(offset / scales.x), 0, 15);
        offset = fma(-zero, scales.x, offset);
    }
    // The gain suits the row's values, but a block of zeros may have any scale. Only an infinite one must stay so.
    scales = mix(scales * gain, scales * 1e-37, greaterThan(abs(scales * gain), vec2(65504)));
    return Decoder(f16vec2(zero), f16vec2(scales), f16vec2(offset * gain));
}

void start_span(uint ring_slot) {
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS) decoders[m][slot] = decoder_of(blocks[ring_slot][m][slot], gains[m][slot]);
}

// Values come in pairs of (0, 2) and (1, 3) of each four, which take one mask each. A code becomes the low bits of an
// f16 of 1024, or if it is a high nibble, stays where it is in one of 64.
f16vec2 decode_pair(Block block, Decoder decoder, uint pair) {
    const bool NIBBLES = HIGH_BYTES == 0;
    bool high = NIBBLES && pair >= 8;
    uint word = NIBBLES ? block.low[pair / 2 % 4] : unsigned_codes(block, pair / 2);
    uint mask = high ? 0x00f000f0 : NIBBLES ? 0x000f000f : 0x00ff00ff;
    f16vec2 base = f16vec2(high ? 64 : 1024);
    // The first row is zero. Unable to see that, the compiler keeps the base in a register, and masks in one instruction.
    f16vec2 codes = unpackFloat2x16(word >> pair % 2 * 8 & mask | packFloat2x16(base) + args.first_row) - (base + decoder.zero);
    f16vec2 scale = f16vec2(decoder.scales[W_TYPE == Q6_K ? pair / 8 : 0]);
    return W_TYPE == Q4_K ? fma(codes, scale, -decoder.offset) : codes * scale;
}

void multiply_step(uint ring_slot, uint step, Inputs inputs[TEAM_N]) {
    Weights weights[TEAM_M];
    UNROLLED(m, TEAM_M) UNROLLED(element, 2 * WEIGHT_WORDS) {
        uint role = (element < 8 ? ELEMENT_ORDER_LOW : ELEMENT_ORDER_HIGH) >> element % 8 * 4 & 15;
        uint slot = role / CLASS_K, value = step * CLASS_K + role % CLASS_K;
        weights[m][element] = decode_pair(blocks[ring_slot][m][slot], decoders[m][slot], value / 2)[value % 2];
    }
    UNROLLED(n, TEAM_N) UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights[m], inputs[n], sum[m][n]);
}
