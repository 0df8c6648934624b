/* The solvers that go from x to y in one pass of tile.comp: with a halo or by gathering, on matrix cores or without. */
#include "base/number.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/tile.h"

static void pass_on(void *offers, const struct offer *offer) { lt_offer(offers, offer); }

static const char *offer_tiles(const struct task *task, bool on_matrices, enum tile_method method,
                               struct offers *offers) {
    const char *refusal = lt_vk_fragments_refusal(task, on_matrices);
    if (refusal) return refusal;
    if (!task->problem.packed || type_is_quantised(task->problem.w_type))
        return "needs dense weights that are packed ahead";
    const struct fragments fragments = lt_vk_fragments(gpu_of(task->device), on_matrices);
    lt_vk_tile_search(task, &fragments, method, pass_on, offers);
    return NULL;
}

static lathe_status prepare_tiles(struct lathe_plan *plan, bool on_matrices) {
    const struct fragments fragments = lt_vk_fragments(gpu_of(plan->task.device), on_matrices);
    return lt_vk_tile_prepare(&plan->task, &fragments, &plan->offer, plan->state);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    return lt_vk_tile_enqueue(stream, &plan->task, plan->state, operands);
}

#define ONE_PASS_SOLVER(title, for_families, on_matrices, method)                                                      \
    static const char *offer_##title(const struct task *task, struct offers *offers) {                                 \
        return offer_tiles(task, on_matrices, method, offers);                                                         \
    }                                                                                                                  \
    static lathe_status prepare_##title(struct lathe_plan *plan) { return prepare_tiles(plan, on_matrices); }          \
    const struct solver lt_vk_##title = {.name = #title,                                                               \
                                         .families = (for_families),                                                   \
                                         .knobs = {TILE_KNOBS},                                                        \
                                         .state_bytes = sizeof(struct tile_kernels),                                   \
                                         .offer = offer_##title,                                                       \
                                         .prepare = prepare_##title,                                                   \
                                         .enqueue = enqueue};

enum { TILED_CONVS = FAMILIES_CONV & ~FAMILY_DEPTHWISE };

ONE_PASS_SOLVER(direct_coopmat, TILED_CONVS, true, TILE_HALO)
ONE_PASS_SOLVER(gather_coopmat, TILED_CONVS | FAMILIES_PRODUCT, true, TILE_GATHER)
ONE_PASS_SOLVER(direct_tiled, TILED_CONVS, false, TILE_HALO)
ONE_PASS_SOLVER(gather_tiled, TILED_CONVS | FAMILIES_PRODUCT, false, TILE_GATHER)
