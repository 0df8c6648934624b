/* A transposed convolution as a matmul, which gives what each input pixel adds to each place under the kernel, and a
 * pass that adds those up. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tiling.h"
#include "pack/columns.h"

struct state {
    struct task product;
    struct tile_run multiply;
    struct cuda_kernel gather;
};

static int64_t bias_bytes(const struct task *task) { return task->problem.out_channels * (int64_t)sizeof(float); }

/* The product's weights, and then the bias. */
static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    struct task product;
    lt_column_product(task, &product);
    void *tail = memset((char *)packed + packing->bytes - bias_bytes(task), 0, bias_bytes(task));
    if (bias) memcpy(tail, bias, bias_bytes(task));
    return lt_cu_tile_pack(&product, packing, w, NULL, packed);
}

struct listener {
    const struct task *task, *product;
    struct offers *offers;
    double gather_seconds;
};

static void take(void *context, struct offer offer, const struct tile_arguments *arguments) {
    (void)arguments;
    const struct listener *listener = context;
    const struct tiling tiling = tiling_of(&offer);
    offer.seconds += listener->gather_seconds;
    offer.scratch_bytes += column_bytes(listener->product);
    offer.packing = lt_cu_tile_packing(listener->product, FEED_DIRECT, &tiling);
    offer.packing.pack = pack;
    offer.packing.bytes += bias_bytes(listener->task);
    lt_offer(listener->offers, &offer);
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct task product;
    if (lt_cu_tile_refusal(task)) return lt_cu_tile_refusal(task);
    if (y_elements(&task->form) > MAX_SIZE || !lt_column_product(task, &product) || lt_cu_tile_refusal(&product))
        return "y or the columns have 2^31 elements or more";
    const double taps = (double)task->form.taps, bytes = (double)(product.shape.y_bytes + task->shape.y_bytes);
    const double gather_seconds = pass_seconds(task, (double)y_elements(&task->form), 300 + 40 * taps, taps, bytes);
    lt_cu_tile_search(&product, FEED_DIRECT, take, &(struct listener){task, &product, offers, gather_seconds});
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct state *state = plan->state;
    const struct tiling tiling = tiling_of(&plan->offer);
    lt_column_product(&plan->task, &state->product);
    TRY(lt_cu_tile_prepare(&state->product, FEED_DIRECT, &tiling, &state->multiply));
    state->gather = (struct cuda_kernel){NULL, ceil_div(y_elements(&plan->task.form), PASS_THREADS), PASS_THREADS};
    return lt_cu_find(plan->task.device, "passes", "col2im", &state->gather);
}

/* The product's y, read with the geometry of the task's x. */
static struct source columns_of(const struct task *task, const struct task *product, uint64_t address) {
    const struct strides *strides = &product->form.y;
    struct source columns = lt_cu_source(task);
    columns.address = address;
    columns.image = strides->batch * 4;
    columns.group = strides->group * 4;
    columns.channel = strides->channel * 4;
    columns.pixel = strides->axis[WIDTH] * 4;
    return columns;
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct task *task = &plan->task;
    const struct state *state = plan->state;
    const struct operands product = column_operands(&state->product, operands);
    TRY(lt_cu_tile_enqueue(stream, &state->product, &state->multiply, &product));
    struct col2im_arguments a = {columns_of(task, &state->product, product.y),
                                 lt_cu_target(task),
                                 .bias = operands->w + plan->offer.packing.bytes - bias_bytes(task),
                                 .count = y_elements(&task->form),
                                 .groups = (int32_t)task->form.groups,
                                 .filters = (int32_t)task->form.filters,
                                 .planar = is_planar(task)};
    bind_target(&a.y, operands);
    for (int axis = 0; axis < AXES; axis++) {
        a.taps[axis] = (int32_t)task->form.axis[axis].taps;
        a.kernel[axis] = (int32_t)task->form.axis[axis].kernel;
        a.kernel_dilation[axis] = lt_cu_divisor(task->form.axis[axis].kernel_dilation);
    }
    return lt_cu_launch(stream, &state->gather, &a);
}

const struct solver lt_cu_col2im = {
    .name = "col2im",
    .families = FAMILY_TRANSPOSED,
    .plain = true,
    .knobs = {TILING_KNOBS},
    .state_bytes = sizeof(struct state),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
