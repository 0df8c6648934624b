/* im2col and then product.comp. For a matmul or a pointwise convolution, the first pass only converts x. */
#include "vulkan/solvers/product.h"

#include "base/number.h"
#include "vulkan/solvers/table.h"

/* Drivers unroll a short lap of the main loop. The shader has a long one written out; at twice that length
 * the compiler spills the sums. */
enum { MOST_UNROLLED_STEPS = 2, MOST_UNROLLED_LOADS = 24, LONG_LAP = 32 };

struct search {
    const struct task *task;
    struct offers *offers;
    struct fragments fragments;
    struct packing packing;
};

static int64_t all_steps(const struct task *task, const struct fragments *f) {
    return ceil_div(task->form.channels * task->form.taps, f->k);
}

bool lt_vk_product_estimate(const struct task *task, const struct product_needs *needs, const struct tiling *t,
                            struct offer *offer) {
    const struct fragments *f = &needs->fragments;
    struct constants constants;
    struct two_pass passes;
    const int64_t shared_bytes = lt_vk_two_pass_tile(task, *needs, t, &constants, &passes);
    if (!shared_bytes) return false;
    struct work work = lt_vk_tiling_work(task, &constants, shared_bytes);
    const double steps = (double)ceil_div(all_steps(task, f), (int64_t)t->teams_k * t->splits);
    const double words = (double)(t->team_m * f->weight_words + t->team_n * f->input_words),
                 products = t->team_m * t->team_n;
    const double each_step =
        products * (f->on_matrices ? 2 : 16) + words / 4 + 2.0 * (t->team_m + t->team_n) / (t->ahead + 1);
    work.registers += (t->ahead + 1) * words + (f->on_matrices ? 24 : 56);
    if (work.registers > lt_vk_register_limit(constants.THREADS)) return false;
    work.matrix_madds = f->on_matrices ? steps * products * (double)(teams_of(t) * f->m * f->n * f->k) : 0;
    work.instructions += steps * each_step * work.threads;
    work.code_instructions += each_step * (t->ahead + 1) * t->steps;
    work.cache_bytes += steps * 4 * words * work.threads;
    work.fetched_bytes += steps * t->teams_k *
                          (double)(f->weight_bytes * t->team_m * t->teams_m + f->input_bytes * t->team_n * t->teams_n);
    work.stages = steps / (t->steps > MOST_UNROLLED_STEPS ? 4 : t->ahead + 1);
    work.memory_bytes += (double)(offer->packing.bytes + passes.w.chunk_bytes);
    offer->seconds = lt_vk_two_pass_seconds(task, &passes, work);
    offer->scratch_bytes = passes.scratch_bytes;
    return true;
}

static void consider(const struct search *s, const struct tiling *t) {
    if (!task_admits(s->task, t, sizeof *t)) return;
    struct offer offer = {.packing = s->packing};
    memcpy(offer.knob, t, sizeof *t);
    if (lt_vk_product_estimate(s->task, &(struct product_needs){s->fragments}, t, &offer)) lt_offer(s->offers, &offer);
}

/* They are for teams whose sums leave no registers for a deep ring, and take seconds to compile. A whole search offers
 * them only where nothing is left over; tuning comes to the others from its winner. */
static void consider_long_laps(const struct search *s, struct tiling t, int64_t steps) {
    const struct fragments *f = &s->fragments;
    if (!f->on_matrices || t.team_m < 4 || t.team_n < 4 || steps < LONG_LAP * 3 / 4) return;
    const int64_t laps = ceil_div(steps, LONG_LAP);
    t.ahead = 1;
    t.steps = (int32_t)(steps / laps / 2);
    const bool even = 2 * laps * t.steps * t.teams_k * t.splits == all_steps(s->task, f) &&
                      s->task->form.rows % tile_rows(&t, f) == 0;
    if (even || s->task->pin) consider(s, &t);
}

static void consider_tiling(void *context, struct tiling tiling) {
    static const int32_t leads[] = {1, 2, 3, 7};
    const struct search *s = context;
    const int64_t steps = ceil_div(all_steps(s->task, &s->fragments), (int64_t)tiling.teams_k * tiling.splits);
    for (size_t i = 0; i < COUNT_OF(leads) && leads[i] <= steps; i++) {
        tiling.ahead = leads[i];
        const int32_t loads = (tiling.ahead + 1) * (tiling.team_m + tiling.team_n);
        for (tiling.steps = 1; tiling.steps <= MOST_UNROLLED_STEPS && tiling.steps * loads <= MOST_UNROLLED_LOADS;
             tiling.steps++)
            consider(s, &tiling);
    }
    consider_long_laps(s, tiling, steps);
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct search search = {task, offers, best_fragments(task)};
    const char *refusal = lt_vk_fragments_refusal(task, search.fragments.on_matrices);
    if (refusal) return refusal;
    if (type_is_quantised(task->problem.w_type)) return "needs dense weights";
    if (task->problem.packed) search.packing = lt_vk_fragment_packing(task, &search.fragments, FOLD_ALL);
    lt_vk_each_tiling(task, &search.fragments, all_steps(task, &search.fragments), consider_tiling, &search);
    return NULL;
}

static const struct shader *shader_for(const struct product_needs *needs, const struct tiling *t) {
    if (needs->any_shape) return &lt_shader_product_any_shape;
    if (!needs->fragments.on_matrices) return &lt_shader_product;
    return t->steps <= MOST_UNROLLED_STEPS ? &lt_shader_product_matrix : &lt_shader_product_long_laps;
}

lathe_status lt_vk_product_prepare(const struct task *task, const struct product_needs *needs,
                                   const struct tiling *tiling, struct two_pass *passes) {
    struct constants constants;
    lt_vk_two_pass_tile(task, *needs, tiling, &constants, passes);
    return lt_vk_two_pass_prepare(task, shader_for(needs, tiling), &constants, passes);
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct tiling tiling;
    memcpy(&tiling, plan->offer.knob, sizeof tiling);
    return lt_vk_product_prepare(&plan->task, &(struct product_needs){best_fragments(&plan->task)}, &tiling,
                                 plan->state);
}

#define PRODUCT_SOLVER(title, for_families)                                                                            \
    const struct solver lt_vk_##title = {.name = #title,                                                               \
                                         .families = (for_families),                                                   \
                                         .plain = true,                                                                \
                                         .knobs = {TILING_KNOBS},                                                      \
                                         .state_bytes = sizeof(struct two_pass),                                       \
                                         .offer = offer,                                                               \
                                         .prepare = prepare,                                                           \
                                         .enqueue = lt_vk_two_pass_enqueue};

PRODUCT_SOLVER(im2col, FAMILY_DENSE | FAMILY_DEPTHWISE)
PRODUCT_SOLVER(matmul, FAMILY_POINTWISE | FAMILIES_PRODUCT)
