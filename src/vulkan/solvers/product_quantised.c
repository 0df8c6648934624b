/* product_quantised.comp: quantised weights on matrix cores, after a pass that converts x. `ahead` counts spans of
 * weights, and `steps` is how many steps ahead x is loaded. */
#include "vulkan/solvers/spans.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/two_pass.h"

#include <string.h>

struct search {
    const struct task *task;
    struct offers *offers;
    struct spans spans;
};

static int64_t lay_out(const struct task *task, const struct spans *spans, const struct tiling *tiling,
                       struct constants *constants, struct two_pass *passes) {
    const struct product_needs needs = {spans->fragments, .roles = spans->roles};
    const int64_t shared_bytes = lt_vk_two_pass_tile(task, needs, tiling, constants, passes);
    lt_vk_span_constants(task, spans, constants);
    return shared_bytes;
}

static void consider(const struct search *s, const struct tiling *t) {
    const struct fragments *f = &s->spans.fragments;
    struct constants constants;
    struct two_pass passes;
    const int64_t shared_bytes = lay_out(s->task, &s->spans, t, &constants, &passes);
    if (!shared_bytes) return;
    struct work work = lt_vk_tiling_work(s->task, &constants, shared_bytes);
    const double count = (double)team_spans(&s->spans, t), steps = count * (double)s->spans.steps;
    lt_vk_span_work(s->task, &s->spans, t, count, &work);
    work.registers += (double)f->input_words * t->team_n * (t->steps + 0.5);
    /* Where a lane holds many rows nothing fits, but the least tiling is still offered. */
    if (work.registers > lt_vk_register_limit(constants.THREADS) && t->team_m * t->team_n * t->ahead * t->steps > 1)
        return;
    work.fetched_bytes += steps * t->teams_k * t->teams_n * t->team_n * (double)f->input_bytes;
    work.turns = steps / (t->steps + 1);
    struct offer offer = {.seconds = lt_vk_two_pass_seconds(s->task, &passes, work),
                          .scratch_bytes = passes.scratch_bytes,
                          .packing = s->spans.packing};
    memcpy(offer.knob, t, sizeof *t);
    lt_offer(s->offers, &offer);
}

static void consider_tiling(void *context, struct tiling tiling) {
    const struct search *s = context;
    for (tiling.ahead = 1; tiling.ahead <= min64(team_spans(&s->spans, &tiling), 2); tiling.ahead++)
        for (tiling.steps = 1; tiling.steps <= min64(s->spans.steps, 8 / tiling.team_n); tiling.steps *= 2)
            consider(s, &tiling);
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct search search = {task, offers};
    const char *refusal = lt_vk_spans(task, &search.spans);
    if (!refusal) lt_vk_each_tiling(task, &search.spans.fragments, search.spans.count, consider_tiling, &search);
    return refusal;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct tiling tiling;
    memcpy(&tiling, plan->offer.knob, sizeof tiling);
    struct spans spans;
    lt_vk_spans(&plan->task, &spans);
    struct constants constants;
    lay_out(&plan->task, &spans, &tiling, &constants, plan->state);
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
