/* A transposed convolution as a matmul, which gives what each input pixel adds to each place under the kernel, and
 * col2im.comp, which adds those up. */
#include "base/number.h"
#include "pack/columns.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/tile.h"

struct state {
    struct task product;
    struct tile_kernels multiply;
    struct kernel gather;
};

static struct packing product_packing(const struct task *product) {
    const struct fragments fragments = best_fragments(product);
    return lt_vk_fragment_packing(product, &fragments, FOLD_ALL);
}

/* The product's weights, and then the bias. */
static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    struct task product;
    lt_column_product(task, &product);
    const struct packing inner = product_packing(&product);
    if (bias) memcpy((char *)packed + inner.bytes, bias, packing->bytes - inner.bytes);
    return inner.pack(&product, &inner, w, NULL, packed);
}

struct wrapping {
    const struct task *task, *product;
    struct offers *offers;
    double gather_seconds;
};

static void wrap_offer(void *context, const struct offer *inner) {
    const struct wrapping *wrapping = context;
    struct offer offer = *inner;
    offer.seconds += wrapping->gather_seconds;
    offer.scratch_bytes += column_bytes(wrapping->product);
    offer.packing.pack = pack;
    offer.packing.bytes += (int64_t)wrapping->task->shape.bias_bytes;
    lt_offer(wrapping->offers, &offer);
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct task product;
    const int64_t outputs = y_elements(&task->form);
    if (lt_vk_too_large(task) || outputs > MAX_SIZE || !lt_column_product(task, &product) ||
        lt_vk_fragments_refusal(&product, false))
        return "y or the columns have 2^31 elements or more";
    const double taps = (double)task->form.taps;
    const struct work work = {.workgroups = (double)ceil_div(outputs, SIMPLE_THREADS),
                              .threads = SIMPLE_THREADS,
                              .registers = 32,
                              .instructions = SIMPLE_THREADS * (100 + 30 * taps),
                              .fetched_bytes = SIMPLE_THREADS * (4 + 8 * taps),
                              .stages = taps,
                              .code_instructions = 200,
                              .memory_bytes = (double)(product.shape.y_bytes + task->shape.y_bytes)};
    struct wrapping wrapping = {task, &product, offers, lt_vk_seconds(gpu_of(task->device), &work)};
    const struct fragments fragments = best_fragments(&product);
    lt_vk_tile_search(&product, &fragments, TILE_GATHER, wrap_offer, &wrapping);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct state *state = plan->state;
    lt_column_product(&plan->task, &state->product);
    const struct fragments fragments = best_fragments(&state->product);
    TRY(lt_vk_tile_prepare(&state->product, &fragments, &plan->offer, &state->multiply));
    struct constants constants = lt_vk_constants(&plan->task);
    constants.THREADS = SIMPLE_THREADS;
    constants.BIAS = plan->task.problem.bias;
    state->gather.workgroups = ceil_div(y_elements(&plan->task.form), SIMPLE_THREADS);
    return lt_vk_pipeline(gpu_of(plan->task.device), &lt_shader_col2im, &constants, &state->gather.pipeline);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    const struct operands product = column_operands(&state->product, operands);
    TRY(lt_vk_tile_enqueue(stream, &state->product, &state->multiply, &product));
    lt_vk_barrier(stream);
    struct operands gather = *operands;
    gather.x = product.y;
    gather.bias = operands->w + plan->offer.packing.bytes - plan->task.shape.bias_bytes;
    const struct form_axis *axis = plan->task.form.axis;
    const struct grid outputs = {{axis[DEPTH].extent, axis[HEIGHT].extent, axis[WIDTH].extent}};
    return launch(stream, &state->gather, lt_vk_arguments(&plan->task, &gather, outputs));
}

const struct solver lt_vk_col2im = {
    .name = "col2im",
    .families = FAMILY_TRANSPOSED,
    .plain = true,
    .knobs = {TILE_KNOBS},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
