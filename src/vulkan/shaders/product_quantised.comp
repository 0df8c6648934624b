#version 460
// product.comp for quantised weights, which are decoded in registers, straight into matrices. A lane of a matrix holds
// a few rows, and in each the same few k: its class. The order of a sum is free, so over a span of steps all of a class
// is one block. A lane then loads whole blocks as a mat-vec does, and columns.comp puts x in the order to match.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "fragment.glsl"
#include "blocks.glsl"
#include "teams.glsl"
#include "columns_in.glsl"
#include "finish.glsl"

const uint OWN_K = FRAGMENT_K / K_CLASSES, OWN_ROWS = 2 * WEIGHT_WORDS / OWN_K, SPAN_STEPS = 32 / OWN_K;
const uint SPANS = CEIL_DIV(BLOCKS, K_CLASSES), OWN_SPANS = CEIL_DIV(SPANS, TEAMS_K * SPLITS), RING = AHEAD + 1;

uint own_row(uint m, uint slot) {
    return row_fragment(m, ROW_FRAGMENTS) * FRAGMENT_M + lane_index() / ROW_DIVISOR % (FRAGMENT_M / OWN_ROWS) + slot * ROW_STEP;
}

uint first_span;
uint64_t inputs_from[TEAM_N];
Block blocks[RING][TEAM_M][OWN_ROWS];
float gains[TEAM_M][OWN_ROWS];
uint input_words[SPAN_STEPS][TEAM_N][INPUT_WORDS];

// Past the last block x is zero.
void fetch_blocks(uint ring_slot, uint span) {
    uint index = (first_span + span) * K_CLASSES + lane_index() / CLASS_DIVISOR % K_CLASSES;
    if (PADDED_BLOCKS % K_CLASSES != 0) index = min(index, BLOCKS - 1);
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS) blocks[ring_slot][m][slot] = fetch_block(group, own_row(m, slot), index);
}

void fetch_inputs(uint span, uint step) {
    UNROLLED(n, TEAM_N) {
        uint64_t address = inputs_from[n] + uint64_t(span) * (SPAN_STEPS * INPUT_BYTES) + step * INPUT_BYTES;
        LOAD_FRAGMENT(input_words[step][n], INPUT_WORDS, LANES, address)
    }
}

// What turns a block's codes into f16: (1024 + code - zero) * scale - offset.
struct Decoder {
    f16vec2 zero, scales, offset;
};

Decoder decoder_of(Block block, float gain) {
    vec2 scales = block_scales(block) * gain;
    float zero = UNSIGNED_ZERO, offset = block_offset(block) * gain;
    if (W_TYPE == Q4_K) { // taking the whole part of the offset off the codes keeps it from cancelling in f16
        zero = scales.x == 0 ? 0 : clamp(round(offset / scales.x), 0, 15);
        offset = fma(-zero, scales.x, offset);
    }
    // The gain suits the row's values. A block of zeros may have any scale.
    f16vec2 narrow = f16vec2(mix(scales, sign(scales) * 65504, greaterThan(abs(scales), vec2(65504))));
    return Decoder(f16vec2(1024 + zero), narrow, f16vec2(offset));
}

// Values come in pairs of (0, 2) and (1, 3) of each four, which take one mask each.
f16vec2 decode_pair(Block block, Decoder decoder, uint pair) {
    f16vec2 codes = unpackFloat2x16(unsigned_codes(block, pair / 2) >> pair % 2 * 8 & 0x00ff00ff | 0x64006400) - decoder.zero;
    f16vec2 scale = f16vec2(decoder.scales[W_TYPE == Q6_K ? pair / 8 : 0]);
    return W_TYPE == Q4_K ? fma(codes, scale, -decoder.offset) : codes * scale;
}

void multiply_span(uint ring_slot, uint span, uint spans) {
    Decoder decoders[TEAM_M][OWN_ROWS];
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS) decoders[m][slot] = decoder_of(blocks[ring_slot][m][slot], gains[m][slot]);
    UNROLLED(step, SPAN_STEPS) {
        Weights weights[TEAM_M];
        UNROLLED(m, TEAM_M) UNROLLED(element, 2 * WEIGHT_WORDS) {
            uint role = (element < 8 ? ELEMENT_ORDER_LOW : ELEMENT_ORDER_HIGH) >> element % 8 * 4 & 15;
            uint slot = role / OWN_K, value = step * OWN_K + role % OWN_K;
            weights[m][element] = decode_pair(blocks[ring_slot][m][slot], decoders[m][slot], value / 2)[value % 2];
        }
        Inputs inputs[TEAM_N];
        UNROLLED(n, TEAM_N) UNROLLED(word, INPUT_WORDS) SET_WORD(inputs[n], word, input_words[step][n][word])
        fetch_inputs(step + STEPS < SPAN_STEPS ? span : min(span + 1, spans - 1), (step + STEPS) % SPAN_STEPS);
        UNROLLED(n, TEAM_N) UNROLLED(m, TEAM_M) sum[m][n] = multiply_add(weights[m], inputs[n], sum[m][n]);
    }
}

void advance(uint ring_slot, uint span, uint spans) {
    fetch_blocks((ring_slot + AHEAD) % RING, min(span + AHEAD, spans - 1));
    multiply_span(ring_slot, span, spans);
}

void main() {
    tile = locate_workgroup(CEIL_DIV(ROWS, TILE_ROWS));
    first_span = min((split * TEAMS_K + team_k()) * OWN_SPANS, SPANS);
    uint spans = SPANS % (TEAMS_K * SPLITS) == 0 ? OWN_SPANS : min(OWN_SPANS, SPANS - first_span);
    if (spans > 0) UNROLLED(span, AHEAD) fetch_blocks(span, min(span, spans - 1));
    UNROLLED(n, TEAM_N) inputs_from[n] = inputs_address(n, SPANS * SPAN_STEPS) + uint64_t(first_span) * (SPAN_STEPS * INPUT_BYTES);
    if (spans > 0) UNROLLED(step, STEPS) fetch_inputs(0, step);
    // The scale of a row is a power of two, and so is its inverse.
    UNROLLED(m, TEAM_M) UNROLLED(slot, OWN_ROWS)
        gains[m][slot] = uintBitsToFloat(0x7f000000 - load32(args.w + uint64_t(group * PADDED_ROWS + own_row(m, slot)) * 8));
    fetch_row_terms(PADDED_ROWS / FRAGMENT_M);
    share_unscales();
    share_row_terms();
    clear_sums();

    uint done = 0;
    [[dont_unroll]] for (; done + RING <= spans; done += RING) UP_TO_THREE(i, RING, advance(i, done + i, spans))
    UP_TO_THREE(i, AHEAD, if (done + i < spans) advance(i, done + i, spans))
    barrier();
    finish();
}
