#include "pack/blocks.h"

#include "base/number.h"
#include "base/status.h"
#include "pack/rows.h"

#include <math.h>

enum { ROWS, BLOCKS, LOAD_WORDS };

struct block_planes lt_block_planes(const struct task *task, struct block_layout layout) {
    const struct quant_format *format = lt_quant_format(task->problem.w_type);
    struct block_planes p = {.high_bytes = block_high_bytes(task->problem.w_type),
                             .scale_bytes = task->problem.w_type == LATHE_INT4 ? 4 : 2,
                             .factor_bytes = format->values > QUANT_BLOCK ? 2 * format->factors : 0,
                             .rows = padded_block_rows(task),
                             .blocks = round_up(task->form.channels / QUANT_BLOCK, layout.blocks)};
    const int64_t slots = task->form.groups * p.rows * p.blocks;
    p.low = task->form.groups * p.rows * (int64_t)sizeof(struct row_terms);
    p.high = p.low + slots * 16;
    p.scales = p.high + slots * p.high_bytes;
    p.factors = p.scales + slots * p.scale_bytes;
    p.end = p.factors + slots / 8 * p.factor_bytes;
    return p;
}

/* A block as kernels hold it. Byte i of `low` has four bits of value i, and above them four of value i + 16; in q8_0 it
 * has the first 16 values. `high` has what is left. */
struct parts {
    uint8_t low[16], high[16];
    uint32_t scales, factors;
};

static struct parts parts_of(enum lathe_type type, const struct quant_block *block) {
    const uint8_t *code = block->code;
    struct parts parts = {.scales = type == LATHE_INT4 ? f32_bits(block->factor) : f32_to_f16(block->factor)};
    for (int i = 0; i < 16; i++)
        parts.low[i] = type == LATHE_Q8_0 ? code[i] ^ 0x80 : (code[i] & 15) | code[i + 16] << 4;
    for (int i = 0; type == LATHE_Q8_0 && i < 16; i++) parts.high[i] = code[i + 16] ^ 0x80;
    for (int i = 0; type == LATHE_Q5_0 && i < QUANT_BLOCK; i++) parts.high[i % 4] |= code[i] >> 4 << i / 4;
    for (int i = 0; type == LATHE_Q6_K && i < QUANT_BLOCK; i++)
        parts.high[i / 16 * 4 + i % 4] |= code[i] >> 4 << i / 4 % 4 * 2;
    if (type == LATHE_Q4_K || type == LATHE_Q6_K) {
        parts.factors = parts.scales | (uint32_t)f32_to_f16(block->offset_factor) << 16;
        parts.scales = (uint8_t)block->scale[0] | (type == LATHE_Q4_K ? block->offset : (uint8_t)block->scale[1]) << 8;
    }
    return parts;
}

static float largest_value(enum lathe_type type, const struct quant_block *block) {
    float largest = 0;
    for (int64_t half = 0; half < 2; half++) {
        uint8_t ends[2] = {UINT8_MAX, 0};
        for (const uint8_t *code = block->code + 16 * half; code < block->code + 16 * half + 16; code++) {
            ends[0] = *code < ends[0] ? *code : ends[0];
            ends[1] = *code > ends[1] ? *code : ends[1];
        }
        for (int end = 0; end < 2; end++) {
            const float code = (float)(ends[end] - lt_quant_format(type)->zero);
            const float value =
                fabsf(block->factor * (float)block->scale[half] * code - block->offset_factor * (float)block->offset);
            largest = value > largest ? value : largest;
        }
    }
    return largest;
}

/* Returns the largest magnitude in the row. */
static float pack_row(const struct quant_matrix *matrix, struct block_layout layout, const struct block_planes *p,
                      int64_t group, int64_t row, char *packed) {
    const int64_t band = (group * p->rows + row) / layout.rows, together = (int64_t)layout.rows * layout.blocks;
    const int64_t place_of_row = row % layout.rows * layout.blocks;
    float largest = 0;
    for (int64_t index = 0, first = band * p->blocks * layout.rows; index < matrix->k / QUANT_BLOCK; index++) {
        const int64_t place = place_of_row + (index & (layout.blocks - 1)), slot = first + place;
        struct quant_block block;
        lt_quant_decode(matrix, group * matrix->m + row, index, &block);
        largest = fmaxf(largest, largest_value(matrix->type, &block));
        const struct parts parts = parts_of(matrix->type, &block);
        for (int64_t word = 0; word < 4; word++)
            memcpy(packed + p->low + 16 * first +
                       4 * (layout.load_words == 4 ? 4 * place + word : word * together + place),
                   parts.low + 4 * word, 4);
        if (p->high_bytes) memcpy(packed + p->high + slot * p->high_bytes, parts.high, p->high_bytes);
        memcpy(packed + p->scales + slot * p->scale_bytes, &parts.scales, p->scale_bytes);
        if (p->factor_bytes && index % 8 == 0)
            memcpy(packed + p->factors +
                       ((band * p->blocks + index) / 8 * layout.rows + row % layout.rows) * p->factor_bytes,
                   &parts.factors, p->factor_bytes);
        if (place - place_of_row == layout.blocks - 1) first += together;
    }
    return largest;
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const struct block_layout layout = {packing->parameter[ROWS], packing->parameter[BLOCKS],
                                        packing->parameter[LOAD_WORDS]};
    const struct block_planes planes = lt_block_planes(task, layout);
    const struct quant_matrix matrix = quant_matrix_of(&task->problem, w);
#pragma omp parallel for if (packing->bytes > MIB)
    for (int64_t at = 0; at < packing->bytes; at += MIB)
        memset((char *)packed + at, 0, min64(MIB, packing->bytes - at));
#pragma omp parallel for if (packing->bytes > MIB / 16)
    for (int64_t padded_row = 0; padded_row < task->form.groups * planes.rows; padded_row++) {
        const int64_t row = padded_row % planes.rows;
        const float largest =
            row < matrix.m ? pack_row(&matrix, layout, &planes, padded_row / planes.rows, row, packed) : 1;
        ((struct row_terms *)packed)[padded_row] =
            (struct row_terms){1 / lt_row_gain(&largest, 1), bias && row < matrix.m ? bias[row] : 0};
    }
    return lt_ok();
}

static int64_t stored_bias_offset(const struct task *task) {
    return round_up((int64_t)task->shape.w_bytes, sizeof(float));
}

static lathe_status copy(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    memcpy(packed, w, task->shape.w_bytes);
    memset((char *)packed + task->shape.w_bytes, 0, packing->bytes - task->shape.w_bytes);
    if (bias) memcpy((char *)packed + stored_bias_offset(task), bias, task->shape.bias_bytes);
    return lt_ok();
}

struct packing lt_block_packing(const struct task *task, struct block_layout layout) {
    if (!task->problem.packed) return (struct packing){0};
    if (!layout.load_words) return (struct packing){copy, stored_bias_offset(task) + (int64_t)task->shape.bias_bytes};
    return (struct packing){pack, lt_block_planes(task, layout).end, {layout.rows, layout.blocks, layout.load_words}};
}

uint64_t lt_block_bias(const struct lathe_plan *plan, const struct operands *operands) {
    if (!plan->task.problem.packed) return operands->bias;
    return operands->w + (plan->offer.packing.pack == copy ? (size_t)stored_bias_offset(&plan->task)
                                                           : offsetof(struct row_terms, bias));
}
