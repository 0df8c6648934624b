/* A pass that rounds x to f16, and then product_coopmat2.comp. As a lowering of convolution it wins nowhere. */
#include "base/number.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/two_pass.h"

enum { THREADS, ROWS, POSITIONS, DEEP, UNROLL };

static void lay_out(const struct task *task, const int32_t *knob, struct two_pass *passes) {
    const struct product_needs needs = {lt_vk_fragments(gpu_of(task->device), true), knob[ROWS], knob[POSITIONS], 1,
                                        .plain_rows = true};
    lt_vk_two_pass_lay_out(task, &needs, passes);
}

static const char *offer(const struct task *task, struct offers *offers) {
    static const int32_t shapes[][5] = {{256, 128, 256, 32, 8}, {256, 256, 128, 32, 8}, {256, 128, 256, 64, 8},
                                        {256, 128, 256, 64, 2}, {128, 128, 128, 32, 4}, {256, 128, 128, 64, 4},
                                        {128, 64, 64, 64, 4}};
    const struct gpu *gpu = gpu_of(task->device);
    if (!gpu_has(gpu, LATHE_FEATURE_COOPMAT2)) return "needs coopmat2";
    const char *refusal = lt_vk_fragments_refusal(task, true);
    if (refusal) return refusal;
    if (type_is_quantised(task->problem.w_type)) return "needs dense weights";
    const int64_t terms = task->form.channels * task->form.taps;
    if (terms > MAX_SIZE / 1024) return "a tile of the operands has 2^31 bytes or more";
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const int32_t *knob = shapes[i];
        struct two_pass passes;
        lay_out(task, knob, &passes);
        struct offer offer = {.scratch_bytes = passes.scratch_bytes};
        memcpy(offer.knob, knob, sizeof shapes[i]);
        if (task->problem.packed) offer.packing = lt_vk_row_packing(task, &passes.needs.fragments);
        const double sums = (double)knob[ROWS] * knob[POSITIONS], depth = (double)round_up(terms, knob[DEEP]);
        const double operand_bytes = 2 * depth * (knob[ROWS] + knob[POSITIONS]);
        const struct work work = {.threads = knob[THREADS],
                                  .registers = 100 + sums / knob[THREADS],
                                  .shared_bytes = 48e3,
                                  .matrix_madds = sums * depth,
                                  .instructions = sums * depth / 40,
                                  .cache_bytes = 6 * operand_bytes,
                                  .fetched_bytes = operand_bytes + 4 * sums,
                                  .stages = depth / knob[DEEP] / 2,
                                  .end_instructions = 25 * sums,
                                  .code_instructions = 25 * sums / knob[THREADS],
                                  .memory_bytes = (double)task->shape.y_bytes + (double)offer.packing.bytes};
        offer.seconds = lt_vk_two_pass_seconds(task, &passes, work);
        lt_offer(offers, &offer);
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const int32_t *knob = plan->offer.knob;
    struct two_pass *passes = plan->state;
    lay_out(&plan->task, knob, passes);
    struct constants constants = lt_vk_constants(&plan->task);
    lt_vk_fragment_constants(&passes->needs.fragments, &constants);
    constants.THREADS = knob[THREADS];
    constants.TILE_H = knob[ROWS];
    constants.TILE_W = knob[POSITIONS];
    constants.RUN = knob[DEEP];
    constants.STEPS = knob[UNROLL];
    return lt_vk_two_pass_prepare(&plan->task, &lt_shader_product_coopmat2, &constants, passes);
}

const struct solver lt_vk_matmul_coopmat2 = {
    .name = "matmul_coopmat2",
    .families = FAMILY_MATMUL,
    .knobs = {"threads", "rows", "positions", "depth", "unroll"},
    .state_bytes = sizeof(struct two_pass),
    .offer = offer,
    .prepare = prepare,
    .enqueue = lt_vk_two_pass_enqueue,
};
