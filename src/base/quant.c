#include "base/quant.h"

#include "base/number.h"

const struct quant_format *lt_quant_format(enum lathe_type type) {
    static const struct quant_format formats[] = {
        [LATHE_Q4_0] = {.values = 32, .bytes = 18, .bits = 4, .zero = 8, .factors = 1},
        [LATHE_Q5_0] = {.values = 32, .bytes = 22, .bits = 5, .zero = 16, .factors = 1},
        [LATHE_Q8_0] = {.values = 32, .bytes = 34, .bits = 8, .zero = 128, .factors = 1},
        [LATHE_Q4_K] = {.values = 256, .bytes = 144, .bits = 4, .zero = 0, .factors = 2},
        [LATHE_Q6_K] = {.values = 256, .bytes = 210, .bits = 6, .zero = 32, .factors_at = 208, .factors = 1},
        [LATHE_INT4] = {.values = 32, .bytes = 20, .bits = 4, .zero = 8},
    };
    return &formats[type];
}

static float half_at(const uint8_t *bytes) { return f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8)); }

static void split_nibbles(const uint8_t *restrict bytes, uint8_t *restrict code) {
    for (int i = 0; i < 16; i++) {
        code[i] = bytes[i] & 15;
        code[i + 16] = bytes[i] >> 4;
    }
}

static void decode_q5_0(const uint8_t *unit, struct quant_block *out) {
    split_nibbles(unit + 6, out->code);
    for (int i = 0; i < QUANT_BLOCK; i++) out->code[i] |= (unit[2 + i / 8] >> i % 8 & 1) << 4;
}

static void decode_q4_k(const uint8_t *restrict unit, int64_t block, struct quant_block *restrict out) {
    /* Twelve bytes hold eight pairs of six bits: the last four pairs borrow the top bits of the first eight bytes. */
    const uint8_t *six = unit + 4 + block % 4;
    out->scale[0] = out->scale[1] = (int8_t)(block < 4 ? six[0] & 63 : (six[8] & 15) | six[0] >> 6 << 4);
    out->offset = block < 4 ? six[4] & 63 : six[8] >> 4 | six[4] >> 6 << 4;
    out->offset_factor = half_at(unit + 2);
    for (int i = 0; i < QUANT_BLOCK; i++) out->code[i] = unit[16 + block / 2 * 32 + i] >> block % 2 * 4 & 15;
}

static void decode_q6_k(const uint8_t *restrict unit, int64_t block, struct quant_block *restrict out) {
    const uint8_t *low = unit + block / 4 * 64 + block % 2 * 32, *high = unit + 128 + block / 4 * 32;
    for (int i = 0; i < QUANT_BLOCK; i++)
        out->code[i] = (low[i] >> block % 4 / 2 * 4 & 15) | (high[i] >> block % 4 * 2 & 3) << 4;
    memcpy(out->scale, unit + 192 + 2 * block, sizeof out->scale);
}

static void decode_int4(const struct quant_matrix *matrix, int64_t row, int64_t block, struct quant_block *out) {
    const int64_t m = matrix->m, k = matrix->k;
    const uint8_t *nibbles = (const uint8_t *)matrix->data + row / m * (m * k / 2 + m * k / 8);
    row %= m;
    memcpy(&out->factor, nibbles + m * k / 2 + (block * m + row) * 4, sizeof out->factor);
    const bool along_k = matrix->nibbles == LATHE_NIBBLES_ALONG_K;
    for (int64_t i = 0, column = block * QUANT_BLOCK; i < QUANT_BLOCK; i++, column++) {
        const uint64_t at = along_k ? row * k + column : column * m + row;
        out->code[i] = nibbles[at / 2] >> at % 2 * 4 & 15;
    }
}

void lt_quant_decode(const struct quant_matrix *matrix, int64_t row, int64_t block, struct quant_block *decoded) {
    *decoded = (struct quant_block){.scale = {1, 1}};
    if (matrix->type == LATHE_INT4) {
        decode_int4(matrix, row, block, decoded);
        return;
    }
    const struct quant_format *format = lt_quant_format(matrix->type);
    const int64_t index = row * (matrix->k / QUANT_BLOCK) + block;
    const uint8_t *unit = (const uint8_t *)matrix->data + (format->values == 256 ? index / 8 : index) * format->bytes;
    decoded->factor = half_at(unit + format->factors_at);
    switch (matrix->type) {
    case LATHE_Q4_0: split_nibbles(unit + 2, decoded->code); break;
    case LATHE_Q5_0: decode_q5_0(unit, decoded); break;
    case LATHE_Q4_K: decode_q4_k(unit, block % 8, decoded); break;
    case LATHE_Q6_K: decode_q6_k(unit, block % 8, decoded); break;
    default:
        for (int i = 0; i < QUANT_BLOCK; i++) decoded->code[i] = unit[2 + i] ^ 0x80;
    }
}

void lt_quant_values(const struct quant_matrix *matrix, int64_t row, int64_t block, float values[QUANT_BLOCK]) {
    struct quant_block decoded;
    lt_quant_decode(matrix, row, block, &decoded);
    const int zero = lt_quant_format(matrix->type)->zero;
    const float offset = decoded.offset_factor * (float)decoded.offset;
    for (int half = 0; half < 2; half++) {
        const float scale = decoded.factor * (float)decoded.scale[half];
        for (int i = 16 * half; i < 16 * half + 16; i++) values[i] = scale * (float)(decoded.code[i] - zero) - offset;
    }
}
