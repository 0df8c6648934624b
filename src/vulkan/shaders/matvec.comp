#version 460
// A matmul whose work is reading w: a few rows of x, called tokens, against every row of w. K_LANES threads share a row,
// and each keeps TEAM_M x STEPS blocks in flight. x waits in shared memory, SLAB blocks at a time; with DOT it is rounded
// to eight bits on its way there, while the first weights are still coming.
#extension GL_GOOGLE_include_directive : require
#ifdef DOT
#extension GL_EXT_integer_dot_product : require
#endif
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "blocks.glsl"

#ifdef SUBGROUPS
uint thread_index() { return gl_SubgroupID * LANES + gl_SubgroupInvocationID; }
#else
uint thread_index() { return gl_LocalInvocationID.x; }
#endif

// Neighbouring threads take neighbouring blocks: a group's blocks, then its rows, then on along k.
const uint LANE_ROWS = MIN(GROUP_ROWS, 32), ROW_LANES = THREADS / K_LANES, TILE_ROWS = ROW_LANES * TEAM_M;
uint k_lane() { return thread_index() / (GROUP_BLOCKS * LANE_ROWS) % (K_LANES / GROUP_BLOCKS) * GROUP_BLOCKS + thread_index() % GROUP_BLOCKS; }
uint row_lane() { return thread_index() / (K_LANES * LANE_ROWS) * LANE_ROWS + thread_index() / GROUP_BLOCKS % LANE_ROWS; }

const uint CHUNK = K_LANES * STEPS, CHUNKS = CEIL_DIV(CEIL_DIV(BLOCKS, CHUNK), SPLITS), SLAB_CHUNKS = SLAB / CHUNK;
const bool OVERHANGS = CHUNKS * SPLITS * CHUNK != BLOCKS;

uint group, split, first_row, first_token;
Block blocks[STEPS][TEAM_M];
float sums[TEAM_M][TOKENS];

// Past the end of a row x is zero, so any block will do.
void fetch_step(uint chunk, uint step) {
    const bool HAS_FACTORS = W_TYPE == Q4_K || W_TYPE == Q6_K, UNEVEN_LANES = K_LANES % 8 != 0;
    uvec2 own = uvec2(first_row + row_lane(), split * CHUNKS * CHUNK + k_lane());
    UNROLLED(m, TEAM_M) {
        uvec2 at = own, on = uvec2(m * ROW_LANES, chunk * CHUNK + step * K_LANES);
        if (FILTERS % TILE_ROWS != 0) at.x = min(at.x + on.x, FILTERS - 1), on.x = 0;
        if (OVERHANGS || HAS_FACTORS && UNEVEN_LANES) at.y = min(at.y + on.y, BLOCKS - 1), on.y = 0;
        blocks[step][m] = fetch_block(group, at.x, at.y, on);
    }
}

// An item is eight values of one token.
const uint SLAB_ITEMS = SLAB * BLOCK / 8, ITEMS = CEIL_DIV(TOKENS * SLAB_ITEMS, THREADS);
struct Item {
    uvec4 low, high;
};

bool item_exists(uint item) { return TOKENS * SLAB_ITEMS % THREADS == 0 || item < TOKENS * SLAB_ITEMS; }

Item fetch_item(uint chunk, uint item) {
    uint token = item, first = (split * CHUNKS + chunk) * CHUNK * BLOCK + take(token, SLAB_ITEMS) * 8;
    uint64_t address = x_address(0, group, first, first_token + token);
    Item bits = Item(uvec4(0), uvec4(0));
    if (first >= CHANNELS || token >= TOKENS || first_token + token >= args.count) return bits;
    [[dont_flatten]] if (X_TYPE == F32 && CHANNELS % 8 == 0 && args.x % 16 == 0) return Item(load128(address), load128(address + 16));
    UNROLLED(j, 4) {
        if (CHANNELS % 8 == 0 || first + j < CHANNELS) bits.low[j] = load_bits(X_TYPE, address + j * X_BYTES);
        if (CHANNELS % 8 == 0 || first + j + 4 < CHANNELS) bits.high[j] = load_bits(X_TYPE, address + (j + 4) * X_BYTES);
    }
    return bits;
}

vec4 x_values(Item bits, uint side) {
    vec4 values;
    UNROLLED(j, 4) values[j] = number_of(X_TYPE, side == 0 ? bits.low[j] : bits.high[j]);
    return values;
}

#ifdef DOT

shared uvec2 x_codes[TOKENS * SLAB * 4];
shared uvec2 x_terms[TOKENS * SLAB]; // the scale, and the sum of the codes: of each half, in 16 bits, for q6_K

// Four lanes share a block.
void commit_item(uint item, Item bits) {
    // By the bits, so that a NaN wins, and reaches the sums through the scale.
    uvec4 magnitudes = max(floatBitsToUint(x_values(bits, 0)) & 0x7fffffff, floatBitsToUint(x_values(bits, 1)) & 0x7fffffff);
    uint largest = max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
    UNROLLED(bit, 2) largest = max(largest, subgroupShuffleXor(largest, 1 << bit));
    float gain = 127 / max(uintBitsToFloat(largest), 1e-36);
    uvec2 codes;
    UNROLLED(side, 2) {
        // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
        precise vec4 shifted = fma(x_values(bits, side), vec4(gain), vec4(12582912));
        uvec4 bytes = floatBitsToUint(shifted) & 255;
        codes[side] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
    }
    int sum = dotPacked4x8EXT(int(codes.x), 0x01010101) + dotPacked4x8EXT(int(codes.y), 0x01010101);
    sum += subgroupShuffleXor(sum, 1);
    int other_half = subgroupShuffleXor(sum, 2);
    if (!item_exists(item)) return;
    x_codes[item] = codes;
    if (item % 4 == 0)
        x_terms[item / 4] = uvec2(floatBitsToUint(uintBitsToFloat(max(largest, floatBitsToUint(1e-36))) * (1.0 / 127)),
                                  W_TYPE == Q6_K ? sum & 0xffff | other_half << 16 : sum + other_half);
}

void consume(uint step, uint index) {
    UNROLLED(token, TOKENS) {
        uvec2 terms = x_terms[token * SLAB + index];
        ivec2 totals = W_TYPE == Q6_K ? ivec2(bitfieldExtract(int(terms.y), 0, 16), int(terms.y) >> 16) : ivec2(terms.y, 0);
        UNROLLED(m, TEAM_M) {
            Block block = blocks[step][m];
            ivec2 dots = -CODE_ZERO * totals;
            UNROLLED(word, 8)
                dots[W_TYPE == Q6_K ? word / 4 : 0] +=
                    dotPacked4x8EXT(int(code_word(block, word)), int(x_codes[(token * SLAB + index) * 4 + word / 2][word % 2]));
            vec2 scales = block_scales(block);
            float sum = scales.x * float(dots.x);
            if (W_TYPE == Q6_K) sum += scales.y * float(dots.y);
            if (W_TYPE == Q4_K) sum -= block_offset(block) * float(totals.x);
            sums[m][token] = fma(sum, uintBitsToFloat(terms.x), sums[m][token]);
        }
    }
}

#else

const uint BLOCK_CELLS = BLOCK / 4 + 1; // the spare one keeps neighbouring blocks in different banks
shared vec4 x_cells[TOKENS * SLAB * BLOCK_CELLS];

void commit_item(uint item, Item bits) {
    uint block = item, cell = 2 * take(block, BLOCK / 8);
    if (item_exists(item)) UNROLLED(side, 2) x_cells[block * BLOCK_CELLS + cell + side] = x_values(bits, side);
}

void consume(uint step, uint index) {
    UNROLLED(word, BLOCK / 4) UNROLLED(m, TEAM_M) {
        vec4 weights = block_values(blocks[step][m], word);
        UNROLLED(token, TOKENS) {
            vec4 x = x_cells[(token * SLAB + index) * BLOCK_CELLS + word];
            UNROLLED(j, 4) sums[m][token] = fma(weights[j], x[j], sums[m][token]);
        }
    }
}

#endif

// Written out, since NVIDIA's compiler unrolls these loops too late to keep the items in registers.
Item x_items[4];
void fetch_x(uint chunk) { FOUR_TIMES(i, 0, ITEMS, x_items[i] = fetch_item(chunk, thread_index() + i * THREADS)) }
void commit_x() { FOUR_TIMES(i, 0, ITEMS, commit_item(thread_index() + i * THREADS, x_items[i])) }

// The NEAR adjacent lanes of a row add up by shuffling, and the rest through shared memory.
const uint NEAR = !SHUFFLE ? 1 : MIN(LANE_ROWS == 1 ? K_LANES : GROUP_BLOCKS, LANES), FAR = K_LANES / NEAR;
const uint OUTPUTS = TILE_ROWS * TOKENS, OWN_OUTPUTS = CEIL_DIV(OUTPUTS, THREADS);
shared float partial_sums[FAR > 1 ? FAR * OUTPUTS : 1];

float bias_of(uint tile_row) { return BIAS && split == 0 ? load_f32(args.extra + uint64_t(min(first_row + tile_row, FILTERS - 1)) * (AS_STORED ? 4 : 8)) : 0; }

void write_sum(uint tile_row, uint token, float sum) {
    if (first_row + tile_row >= FILTERS || first_token + token >= args.count) return;
    uint64_t index = y_index(0, group, first_row + tile_row, first_token + token);
    write_output(index + (SPLITS > 1 ? split * y_elements() : 0), sum + residual_at(index));
}

// With a loop here, NVIDIA's compiler leaves those around it rolled, and so keeps all the sums in memory.
float sum_of_near(float sum) {
#ifdef SUBGROUPS
    EIGHT_TIMES(bit, 0, 7, if (NEAR > 1 << bit) sum += subgroupShuffleXor(sum, 1 << bit))
#endif
    return sum;
}

void finish() {
    UNROLLED(m, TEAM_M) UNROLLED(token, TOKENS) sums[m][token] = sum_of_near(sums[m][token]);
    if (k_lane() % NEAR == 0) UNROLLED(m, TEAM_M) UNROLLED(token, TOKENS) {
        uint tile_row = m * ROW_LANES + row_lane();
        if (FAR == 1) write_sum(tile_row, token, sums[m][token]);
        else partial_sums[k_lane() / NEAR * OUTPUTS + token * TILE_ROWS + tile_row] = sums[m][token];
    }
    if (FAR == 1) return;
    barrier();
    UNROLLED(i, OWN_OUTPUTS) {
        uint index = thread_index() + i * THREADS;
        if (index >= OUTPUTS) break;
        float sum = 0;
        UNROLLED(part, FAR) sum += partial_sums[part * OUTPUTS + index];
        write_sum(index % TILE_ROWS, index / TILE_ROWS, sum);
    }
}

void consume_chunk(uint chunk) {
    if (SLAB_CHUNKS < CHUNKS && chunk % SLAB_CHUNKS == 0 && chunk > 0) {
        fetch_x(chunk);
        barrier();
        commit_x();
        barrier();
    }
    UNROLLED(step, STEPS) {
        consume(step, chunk % SLAB_CHUNKS * CHUNK + step * K_LANES + k_lane());
        if (chunk + 1 < CHUNKS) fetch_step(chunk + 1, step);
    }
}

void main() {
    uint index = workgroup_index();
    first_token = BATCHED ? take(index, CEIL_DIV(args.count, TOKENS)) * TOKENS : 0;
    split = take(index, SPLITS);
    first_row = take(index, CEIL_DIV(FILTERS, TILE_ROWS)) * TILE_ROWS;
    group = GROUPS > 1 ? index : 0;

    fetch_x(0);
    UNROLLED(step, STEPS) fetch_step(0, step);
    UNROLLED(m, TEAM_M) {
        float bias = k_lane() == 0 ? bias_of(m * ROW_LANES + row_lane()) : 0;
        UNROLLED(token, TOKENS) sums[m][token] = bias;
    }
    commit_x();
    barrier();
#ifdef WRITTEN_OUT
    SIXTEEN_TIMES(chunk, 0, CHUNKS, consume_chunk(chunk))
#else
    [[dont_unroll]] for (uint chunk = 0; chunk < CHUNKS; chunk++) consume_chunk(chunk);
#endif
    finish();
}
