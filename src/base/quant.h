/* The quantised weight formats as callers store them. Every format decodes to the same kind of block. */
#ifndef LATHE_BASE_QUANT_H
#define LATHE_BASE_QUANT_H

#include <lathe/lathe.h>

enum { QUANT_BLOCK = 32 };

struct quant_format {
    int64_t values, bytes; /* of the stored unit: one block, or the eight that share scales in q4_K and q6_K */
    int bits;              /* of one code */
    int zero;              /* the code that stands for zero */
    int factors_at;        /* where in the unit its f16 factors are */
    int factors;           /* two in q4_K: one for the scales, one for the offsets */
};

const struct quant_format *lt_quant_format(enum lathe_type type);

/* `batch` matrices of m rows of k values, one after another. */
struct quant_matrix {
    enum lathe_type type;
    enum lathe_nibbles nibbles;
    int64_t m, k;
    const void *data;
};

/* Value i is factor * scale[i / 16] * (code[i] - zero) - offset_factor * offset. */
struct quant_block {
    uint8_t code[QUANT_BLOCK];
    float factor, offset_factor; /* exact in f16, except for int4; shared by the blocks of one unit */
    int8_t scale[2];             /* 1, except in q4_K (equal, 0 to 63) and q6_K */
    uint8_t offset;              /* 0, except in q4_K (0 to 63) */
};

/* `row` runs on through the batch: row m is the first of the second matrix. */
void lt_quant_decode(const struct quant_matrix *matrix, int64_t row, int64_t block, struct quant_block *decoded);

/* The same block as numbers. */
void lt_quant_values(const struct quant_matrix *matrix, int64_t row, int64_t block, float values[QUANT_BLOCK]);

static inline struct quant_matrix quant_matrix_of(const struct lathe_problem *problem, const void *data) {
    return (struct quant_matrix){problem->w_type, problem->nibbles, problem->m, problem->k, data};
}

#endif
