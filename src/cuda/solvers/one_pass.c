/* kernels/tile.cu, from the caller's x to the caller's y. */
#include "cuda/solvers/table.h"
#include "cuda/solvers/tiling.h"

struct listener {
    const struct task *task;
    struct offers *offers;
};

static void take(void *context, struct offer offer, const struct tile_arguments *arguments) {
    (void)arguments;
    const struct listener *listener = context;
    const struct tiling tiling = tiling_of(&offer);
    offer.packing = lt_cu_tile_packing(listener->task, FEED_DIRECT, &tiling);
    lt_offer(listener->offers, &offer);
}

static const char *offer(const struct task *task, struct offers *offers) {
    const struct lathe_problem *problem = &task->problem;
    if (lt_cu_tile_refusal(task)) return lt_cu_tile_refusal(task);
    if (!problem->packed || type_is_quantised(problem->w_type)) return "needs dense, packed weights";
    if (problem->op == LATHE_MATMUL && problem->x_type != LATHE_F16)
        return "has one scale for a whole tile of x, which the rows of a matmul may not share";
    lt_cu_tile_search(task, FEED_DIRECT, take, &(struct listener){task, offers});
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct tiling tiling = tiling_of(&plan->offer);
    return lt_cu_tile_prepare(&plan->task, FEED_DIRECT, &tiling, plan->state);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    return lt_cu_tile_enqueue(stream, &plan->task, plan->state, operands);
}

const struct solver lt_cu_direct_coopmat = {
    .name = "direct_coopmat",
    .families = FAMILY_DENSE | FAMILY_POINTWISE | FAMILY_TRANSPOSED | FAMILIES_PRODUCT,
    .knobs = {TILING_KNOBS},
    .state_bytes = sizeof(struct tile_run),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
