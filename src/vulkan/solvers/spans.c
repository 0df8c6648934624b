#include "vulkan/solvers/spans.h"

#include "base/number.h"
#include "vulkan/solvers/blocks.h"

const char *lt_vk_spans(const struct task *task, struct spans *spans) {
    const char *refusal = lt_vk_fragments_refusal(task, true);
    if (refusal) return refusal;
    if (!type_is_quantised(task->problem.w_type) || !task->problem.packed)
        return "needs quantised weights that are packed ahead";
    if (!lt_vk_lane_roles(gpu_of(task->device), &spans->roles))
        return "the lanes of this driver's matrices do not hold whole blocks";
    spans->fragments = lt_vk_fragments(gpu_of(task->device), true);
    spans->count = ceil_div(task->form.channels / QUANT_BLOCK, spans->roles.classes);
    spans->steps = (int64_t)QUANT_BLOCK * spans->roles.classes / spans->fragments.k;
    spans->packing = lt_block_packing(task, SHARED_BLOCK_LAYOUT);
    return NULL;
}

void lt_vk_span_constants(const struct task *task, const struct spans *spans, struct constants *constants) {
    lt_vk_block_constants(task, SHARED_BLOCK_LAYOUT, constants);
    lt_vk_role_constants(&spans->roles, constants);
}

void lt_vk_span_work(const struct task *task, const struct spans *spans, const struct tiling *t, double count,
                     struct work *work) {
    const struct fragments *f = &spans->fragments;
    const enum lathe_type type = task->problem.w_type;
    const double block_bytes =
        (double)task->shape.w_bytes * QUANT_BLOCK / (double)(task->form.groups * task->form.rows * task->form.channels);

    /* For one lane in one span. */
    const double blocks = (double)(t->team_m * 2 * f->weight_words * spans->steps) / QUANT_BLOCK;
    const double inputs = (double)spans->steps * t->team_n, products = inputs * t->team_m;
    const double instructions = blocks * (70 + lt_vk_block_unpacking(type)) + 2 * products + 1.5 * inputs;

    work->registers += blocks * ((t->ahead + 1) * lt_vk_block_registers(type) + 4);
    work->matrix_madds = count * products * (double)(teams_of(t) * f->m * f->n * f->k);
    work->instructions += count * instructions * work->threads;
    work->code_instructions += instructions * (t->ahead + 1);
    work->cache_bytes += count * work->threads * (blocks * block_bytes * 1.5 + inputs * 4 * (double)f->input_words);
    work->fetched_bytes += count * work->threads / t->teams_n * blocks * block_bytes;
    work->stages = count / t->ahead;
    work->memory_bytes += (double)spans->packing.bytes;
    work->cold = task->family == FAMILY_MATVEC;
}
