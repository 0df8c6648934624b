#version 460
// A matmul whose m, n, k and batch are all arguments, for a w that is an input of changing length, as in attention.
// K_LANES threads share a sum, and each takes TEAM_M rows of w and TOKENS rows of x straight from the cache.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "blocks.glsl"

const uint ROW_LANES = THREADS / K_LANES, TILE_ROWS = ROW_LANES * TEAM_M, W_BYTES = W_TYPE == F32 ? 4 : 2;
const uint PIECE = QUANTISED ? BLOCK : 4; // of a sum, that a thread takes at a time

uint rows() { return args.row_count; }
uint tokens() { return args.count; }
uint terms() { return args.first; }
uint k_lane() { return gl_LocalInvocationID.x % K_LANES; }
uint tile_row(uint m) { return m * ROW_LANES + gl_LocalInvocationID.x / K_LANES; }

uint item, first_row, first_token;
float sums[TOKENS][TEAM_M];
shared float parts[K_LANES][TILE_ROWS + 1]; // the spare one keeps the lanes of a sum in different banks

// A tile that overhangs computes the last row again, and drops the result.
uint64_t w_row(uint m) { return uint64_t(item) * rows() + min(first_row + tile_row(m), rows() - 1); }
uint64_t x_row(uint token) { return uint64_t(item) * tokens() + min(first_token + token, tokens() - 1); }

vec4 four_of(uint type, uint64_t matrix, uint64_t row, uint first, bool wide) {
    uint bytes = type == F32 ? 4 : 2;
    uint64_t address = matrix + (row * terms() + first) * bytes;
    if (wide) return load_numbers(type, address, 4, true);
    vec4 values;
    UNROLLED(j, 4) values[j] = first + j < terms() ? load_number(type, address + j * bytes) : 0;
    return values;
}

void sweep(bool wide) {
    [[dont_unroll]] for (uint first = k_lane() * PIECE; first < terms(); first += K_LANES * PIECE) {
        Block blocks[TEAM_M];
        if (QUANTISED) UNROLLED(m, TEAM_M) blocks[m] = fetch_gguf_row(w_row(m), terms() / BLOCK, first / BLOCK);
        UNROLLED(word, PIECE / 4) {
            vec4 weights[TEAM_M];
            UNROLLED(m, TEAM_M) weights[m] = QUANTISED ? block_values(blocks[m], word) : four_of(W_TYPE, args.w, w_row(m), first, wide);
            UNROLLED(token, TOKENS) {
                vec4 x = four_of(X_TYPE, args.x, x_row(token), first + 4 * word, wide);
                UNROLLED(m, TEAM_M) UNROLLED(j, 4) sums[token][m] = fma(weights[m][j], x[j], sums[token][m]);
            }
        }
    }
}

void finish(uint token) {
    uint own = gl_LocalInvocationID.x, row = first_row + own;
    if (own >= TILE_ROWS || row >= rows() || first_token + token >= tokens()) return;
    uint64_t index = x_row(token) * rows() + row;
    float sum = residual_at(index) + (BIAS ? load_f32(args.extra + uint64_t(row) * 4) : 0);
    for (uint lane = 0; lane < K_LANES; lane++) sum += parts[lane][own];
    write_output(index, sum);
}

void main() {
    item = workgroup_index();
    first_token = take(item, CEIL_DIV(tokens(), TOKENS)) * TOKENS;
    first_row = take(item, CEIL_DIV(rows(), TILE_ROWS)) * TILE_ROWS;
    UNROLLED(token, TOKENS) UNROLLED(m, TEAM_M) sums[token][m] = 0;
    [[dont_flatten]] if (terms() % 4 == 0 && args.x % (4 * X_BYTES) == 0 && args.w % (4 * W_BYTES) == 0) sweep(true);
    else sweep(false);
    ROLLED(turn, TOKENS) {
        if (turn > 0) barrier();
        UNROLLED(token, TOKENS) if (token == turn) UNROLLED(m, TEAM_M) parts[k_lane()][tile_row(m)] = sums[token][m];
        barrier();
        finish(turn);
    }
}
