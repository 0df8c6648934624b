/* The layouts that the quantised product reads.
 *
 * Weights. A lane belongs to one row of w, so that no sum is ever added across lanes. A block of 32 codes is eight
 * steps; a step is one vector with four codes, a byte each, in every lane. A block is stored as:
 *
 *     4 vectors   the low four bits: step s in the low nibbles of vector s, step s + 4 in the high ones
 *     1 vector    with five bits: bit s of each byte is the top bit of step s
 *     2 vectors   with six bits: each byte holds the top two bits of four steps
 *
 * or, with eight bits, as its eight steps. Its scale follows: an f16, or for int4 an f32. In q4_K and q6_K that is two
 * bytes (scale and offset, or two scales), and every eight blocks are led by the f16 factors that they share.
 *
 * x. Rows come in bands of 8, 4, 2 or 1, each stored as [block][row]. */
#ifndef LATHE_CPU_KERNELS_QUANTISED_H
#define LATHE_CPU_KERNELS_QUANTISED_H

#include "base/quant.h"
#include "cpu/kernels/simd.h"

enum { STEPS = 8, UNIT_BLOCKS = 8, TALLEST_BAND = REGISTERS / 4 };

#define EACH_BYTE(byte) ((byte)*0x01010101U)

struct rounded_block {
    int8_t value[QUANT_BLOCK];
    int32_t start[2]; /* minus the zero code times the values' sum: of each half for q6_K, else of all in the first */
    float scale;
    float total; /* of the values, times the scale */
};

_Static_assert(sizeof(struct rounded_block) == ROUNDED_BLOCK_BYTES, "solvers size their scratch by it");

INLINE int band_of(int64_t rows_left) {
    return rows_left >= TALLEST_BAND ? TALLEST_BAND : rows_left >= 4 ? 4 : rows_left >= 2 ? 2 : 1;
}

/* As constants, which lt_quant_format cannot give. */
INLINE int bits_of(enum lathe_type type) {
    return type == LATHE_Q8_0 ? 8 : type == LATHE_Q6_K ? 6 : type == LATHE_Q5_0 ? 5 : 4;
}
INLINE bool has_units(enum lathe_type type) { return type == LATHE_Q4_K || type == LATHE_Q6_K; }

INLINE uvec plane(const char *block, int index) { return (uvec)load((const float *)block + (int64_t)index * LANES); }

INLINE uvec codes_of(const char *block, int bits, int step) {
    if (bits == 8) return plane(block, step);
    const uvec low = plane(block, step % 4) >> step / 4 * 4 & EACH_BYTE(0x0f);
    if (bits == 4) return low;
    const int at = bits == 5 ? step : step % 4 * 2;
    const uvec top = plane(block, bits == 5 ? 4 : 4 + step / 4);
    return low | ((at < 4 ? top << (4 - at) : top >> (at - 4)) & EACH_BYTE(bits == 5 ? 0x10 : 0x30));
}

INLINE uvec load_pairs(const char *from) {
    halves bits;
    memcpy(&bits, from, sizeof bits);
    return zero_extend(bits);
}

/* The factors of a unit. */
struct factors {
    vec scale, offset;
};

/* The scale of one half of a block for q6_K, else of all of it. */
INLINE vec scale_of(enum lathe_type type, const char *tail, const struct factors *factors, int half) {
    switch (type) {
    case LATHE_INT4: return load((const float *)tail);
    case LATHE_Q4_K: return factors->scale * to_floats((ivec)(load_pairs(tail) & 0xff));
    case LATHE_Q6_K: return factors->scale * to_floats((ivec)(load_pairs(tail) << (half ? 16 : 24)) >> 24);
    default: return load_halves(LATHE_F16, tail);
    }
}

INLINE int64_t block_bytes(enum lathe_type type) {
    return (int64_t)(bits_of(type) * sizeof(vec) + (type == LATHE_INT4 ? sizeof(vec) : sizeof(halves)));
}

/* Reads the factors if block b starts a unit, and returns where the block is. */
INLINE const char *enter_block(enum lathe_type type, int64_t b, const char *w, struct factors *factors) {
    if (!has_units(type) || b % UNIT_BLOCKS) return w;
    factors->scale = load_halves(LATHE_F16, w);
    if (type == LATHE_Q4_K) factors->offset = load_halves(LATHE_F16, w + sizeof(halves));
    return w + (type == LATHE_Q4_K ? 2 : 1) * sizeof(halves);
}

/* Of q4_K. */
INLINE vec offset_of(const char *tail, const struct factors *factors) {
    return factors->offset * to_floats((ivec)(load_pairs(tail) >> 8));
}

/* The value of each lane's i-th code of a step. */
INLINE vec weight_of(uvec codes, int i, int32_t zero, vec scale, vec offset) {
    return scale * to_floats((ivec)(codes >> 8 * i & 0xff) - zero) - offset;
}

#define WITH_QUANTISED_TYPE(type, body)                                                                                \
    switch (type) {                                                                                                    \
    case LATHE_Q4_0: body(LATHE_Q4_0); break;                                                                          \
    case LATHE_Q5_0: body(LATHE_Q5_0); break;                                                                          \
    case LATHE_Q8_0: body(LATHE_Q8_0); break;                                                                          \
    case LATHE_Q4_K: body(LATHE_Q4_K); break;                                                                          \
    case LATHE_Q6_K: body(LATHE_Q6_K); break;                                                                          \
    default: body(LATHE_INT4);                                                                                         \
    }

#endif
