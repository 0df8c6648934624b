/* product_quantised.comp: quantised weights on matrix cores. `ahead` counts spans of weights, and `steps` is how many
 * steps ahead x is loaded. */
#include "base/number.h"
#include "base/quant.h"
#include "vulkan/solvers/blocks.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/two_pass.h"

struct search {
    const struct task *task;
    struct offers *offers;
    struct product_needs needs;
};

static bool find_needs(const struct task *task, struct product_needs *needs) {
    *needs = (struct product_needs){lt_vk_fragments(gpu_of(task->device), true)};
    return lt_vk_lane_roles(gpu_of(task->device), &needs->roles);
}

static int64_t spans_of(const struct search *s) {
    return ceil_div(s->task->form.channels / QUANT_BLOCK, s->needs.roles.classes);
}
static int64_t span_steps(const struct search *s) {
    return (int64_t)QUANT_BLOCK * s->needs.roles.classes / s->needs.fragments.k;
}

static int64_t lay_out(const struct task *task, struct product_needs needs, const struct tiling *tiling,
                       struct constants *constants, struct two_pass *passes) {
    const int64_t shared_bytes = lt_vk_two_pass_tile(task, needs, tiling, constants, passes);
    lt_vk_block_constants(task, SHARED_BLOCK_LAYOUT, constants);
    lt_vk_role_constants(&needs.roles, constants);
    return shared_bytes;
}

static void consider(const struct search *s, const struct tiling *t) {
    const struct fragments *f = &s->needs.fragments;
    const enum lathe_type type = s->task->problem.w_type;
    struct constants constants;
    struct two_pass passes;
    const int64_t shared_bytes = lay_out(s->task, s->needs, t, &constants, &passes);
    if (!shared_bytes) return;
    struct offer offer = {.scratch_bytes = passes.scratch_bytes,
                          .packing = lt_block_packing(s->task, SHARED_BLOCK_LAYOUT)};
    struct work work = lt_vk_tiling_work(s->task, &constants, shared_bytes);

    /* For one lane in one span. */
    const double steps = (double)span_steps(s), blocks = t->team_m * 2 * (double)f->weight_words * steps / QUANT_BLOCK;
    const double inputs = steps * t->team_n, products = inputs * t->team_m;
    const double instructions = blocks * (70 + lt_vk_block_unpacking(type)) + 2 * products + 1.5 * inputs;
    const double spans = (double)ceil_div(spans_of(s), (int64_t)t->teams_k * t->splits);
    const double block_bytes = (double)s->task->shape.w_bytes * QUANT_BLOCK /
                               (double)(s->task->form.groups * s->task->form.rows * s->task->form.channels);

    work.registers += blocks * ((t->ahead + 1) * lt_vk_block_registers(type) + 4) +
                      (double)f->input_words * t->team_n * (t->steps + 0.5);
    /* Where a lane holds many rows nothing fits, but the least tiling is still offered. */
    if (work.registers > lt_vk_register_limit(constants.THREADS) && t->team_m * t->team_n * t->ahead * t->steps > 1)
        return;
    work.matrix_madds = spans * products * (double)(teams_of(t) * f->m * f->n * f->k);
    work.instructions += spans * instructions * work.threads;
    work.code_instructions += instructions * (t->ahead + 1);
    work.cache_bytes += spans * work.threads * (blocks * block_bytes * 1.5 + inputs * 4 * (double)f->input_words);
    work.fetched_bytes += spans * (work.threads / t->teams_n * blocks * block_bytes +
                                   t->teams_k * t->teams_n * inputs * (double)f->input_bytes);
    work.stages = spans / t->ahead;
    work.turns = spans * steps / (t->steps + 1);
    work.memory_bytes += (double)offer.packing.bytes;
    work.cold = s->task->family == FAMILY_MATVEC;
    offer.seconds = lt_vk_two_pass_seconds(s->task, &passes, work);
    memcpy(offer.knob, t, sizeof *t);
    lt_offer(s->offers, &offer);
}

static void consider_tiling(void *context, struct tiling tiling) {
    const struct search *s = context;
    const int64_t spans = ceil_div(spans_of(s), (int64_t)tiling.teams_k * tiling.splits);
    for (tiling.ahead = 1; tiling.ahead <= min64(spans, 2); tiling.ahead++)
        for (tiling.steps = 1; tiling.steps <= min64(span_steps(s), 8 / tiling.team_n); tiling.steps *= 2)
            consider(s, &tiling);
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct search search = {task, offers};
    const char *refusal = lt_vk_fragments_refusal(task, true);
    if (refusal) return refusal;
    if (!type_is_quantised(task->problem.w_type) || !task->problem.packed)
        return "needs quantised weights that are packed ahead";
    if (!find_needs(task, &search.needs)) return "the lanes of this driver's matrices do not hold whole blocks";
    lt_vk_each_tiling(task, &search.needs.fragments, spans_of(&search), consider_tiling, &search);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct tiling tiling;
    memcpy(&tiling, plan->offer.knob, sizeof tiling);
    struct product_needs needs;
    find_needs(&plan->task, &needs);
    struct constants constants;
    lay_out(&plan->task, needs, &tiling, &constants, plan->state);
    return lt_vk_two_pass_prepare(&plan->task, &lt_shader_product_quantised, &constants, plan->state);
}

const struct solver lt_vk_matmul_quantised = {
    .name = "matmul_quantised",
    .families = FAMILIES_PRODUCT,
    .knobs = {TILING_KNOBS},
    .state_bytes = sizeof(struct two_pass),
    .offer = offer,
    .prepare = prepare,
    .enqueue = lt_vk_two_pass_enqueue,
};
