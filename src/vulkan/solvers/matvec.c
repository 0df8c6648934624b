/* matvec.comp, as one solver for each layout of the weights. */
#include "base/number.h"
#include "base/quant.h"
#include "vulkan/solvers/blocks.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/tiling.h"

#include <math.h>

struct matvec_shape {
    int32_t threads, k_lanes; /* of a workgroup, and of those, how many share a row */
    int32_t rows, steps;      /* that a thread has in flight */
    int32_t splits, tokens;
    int32_t dot; /* x is rounded to eight bits */
    struct block_layout layout;
    int32_t unroll; /* the loop along k, wholly */
};

#define MATVEC_KNOBS                                                                                                   \
    "threads", "k_lanes", "rows", "steps", "splits", "tokens", "dot", "group_rows", "group_blocks", "load_words",      \
        "unroll"

enum { MAX_TOKENS = 8, MAX_X_ITEMS = 4, MAX_SUMS = 32, MAX_UNROLLED_CHUNKS = 16, MAX_UNROLLED_WORK = 192 };

struct state {
    struct kernel matvec, reduce;
};

static int64_t block_size(const struct task *task) { return type_is_quantised(task->problem.w_type) ? QUANT_BLOCK : 8; }
static int64_t blocks_of(const struct task *task) { return ceil_div(task->form.channels, block_size(task)); }
static int64_t lane_rows(const struct matvec_shape *s) { return min64(s->layout.rows, 32); }
static int64_t rows_of(const struct matvec_shape *s) { return (int64_t)s->threads / s->k_lanes * s->rows; }
static int64_t chunks_of(const struct task *task, const struct matvec_shape *s) {
    return ceil_div(blocks_of(task), (int64_t)s->k_lanes * s->steps * s->splits);
}

static int64_t workgroups_of(const struct task *task, const struct matvec_shape *s) {
    return task->form.groups * ceil_div(task->form.rows, rows_of(s)) * ceil_div(task->form.positions, s->tokens) *
           s->splits;
}

/* Returns the bytes of shared memory, or 0 if the shape does not fit. */
static int64_t lay_out(const struct task *task, const struct matvec_shape *s, struct constants *c) {
    const struct gpu *gpu = gpu_of(task->device);
    const int64_t lanes = gpu->base.info.subgroup_size, chunk = (int64_t)s->k_lanes * s->steps;
    *c = lt_vk_constants(task);
    lt_vk_block_constants(task, s->layout, c);
    lt_vk_split_constants(s->splits, c);
    c->BIAS = task->problem.bias;
    c->BATCHED = task->form.positions > s->tokens;
    c->SHUFFLE = gpu_has(gpu, LATHE_FEATURE_SHUFFLE) && s->threads % lanes == 0 && lanes >= 4;
    c->LANES = lanes;
    c->THREADS = s->threads;
    c->K_LANES = s->k_lanes;
    c->TEAM_M = s->rows;
    c->STEPS = s->steps;
    c->TOKENS = s->tokens;

    const int64_t near = c->SHUFFLE ? min64(lane_rows(s) == 1 ? s->k_lanes : s->layout.blocks, lanes) : 1;
    const int64_t sum_bytes = 4 * (near < s->k_lanes ? s->k_lanes / near * rows_of(s) * s->tokens : 1) + 32;
    const int64_t chunk_bytes = chunk * s->tokens * (s->dot ? QUANT_BLOCK + 8 : 4 * block_size(task) + 16);
    const int64_t by_memory = (gpu->hardware.limits.maxComputeSharedMemorySize - sum_bytes) / chunk_bytes;
    const int64_t by_registers = (int64_t)MAX_X_ITEMS * 8 * s->threads / (chunk * s->tokens * block_size(task));
    const int64_t most = min64(by_memory, by_registers), chunks = chunks_of(task, s);
    if (most < 1 || (s->dot && !c->SHUFFLE) || workgroups_of(task, s) > MAX_SIZE) return 0;
    const int64_t slab_chunks = ceil_div(chunks, ceil_div(chunks, most));
    c->SLAB = slab_chunks * chunk;
    return sum_bytes + slab_chunks * chunk_bytes;
}

static struct work work_of(const struct task *task, const struct matvec_shape *s, const struct constants *c,
                           int64_t shared_bytes) {
    const enum lathe_type type = task->problem.w_type;
    const bool awkward = c->AS_STORED && type_is_quantised(type); /* read two bytes at a time */
    const double size = (double)block_size(task), chunks = (double)chunks_of(task, s), in_flight = s->rows * s->steps;
    const double bytes = (double)task->shape.w_bytes / (double)(task->form.groups * task->form.rows * blocks_of(task));
    const double slabs = chunks * s->k_lanes * s->steps / c->SLAB,
                 items = ceil(c->SLAB * size / 8 * s->tokens / s->threads);
    const double loading = awkward ? 80 : s->layout.load_words == 1 ? 16 : 10;
    const double decoding = lt_vk_block_unpacking(type) + (s->dot || !type_is_quantised(type) ? 0 : 3 * size);
    const double each_block =
        loading + decoding + s->tokens * (s->dot ? 20 + 3.0 / s->rows : size * (1 + 0.25 / s->rows));
    const double x_reads = s->tokens * (s->dot ? 40 : 4 * size) / (lane_rows(s) > 1 ? 2 : 1);
    /* Lanes that are rows apart in memory use little of each line that they touch. */
    const double scatter = awkward ? 9 : lane_rows(s) == 1 ? fmax(1, 8.0 / s->k_lanes) : 1;
    const double blocks = chunks * in_flight * s->threads, x_bytes = slabs * items * s->threads * 32;
    return (struct work){.workgroups = (double)workgroups_of(task, s),
                         .threads = s->threads,
                         .registers = 24 + in_flight * lt_vk_block_registers(type) + s->rows * s->tokens + 8 * items,
                         .shared_bytes = (double)shared_bytes,
                         .instructions = blocks * each_block,
                         .cache_bytes = blocks * (bytes * scatter + x_reads / s->rows) + 3 * x_bytes,
                         .fetched_bytes = blocks * bytes * (awkward ? 1 : scatter) + x_bytes,
                         .stages = chunks + slabs - 1,
                         .end_instructions =
                             s->threads * (80 + slabs * items * (s->dot ? 60 : 16) + 8 * s->rows * s->tokens),
                         .code_instructions = 150 + in_flight * (each_block + loading) + 70 * items,
                         .memory_bytes = (double)task->shape.w_bytes,
                         .cold = true};
}

/* The bus idles while all workgroups wait together, which they do less with few chunks, with many threads to prepare x,
 * and over several rounds, in which they drift apart. Fitted to some 2,000 configurations on an H200. */
static double streaming_factor(const struct task *task, const struct matvec_shape *s) {
    const double rounds = (double)workgroups_of(task, s) * s->threads / (CORE_THREADS * task->device->info.cores);
    return pow((double)chunks_of(task, s), 0.06) * pow(256.0 / s->threads, 0.04) * (0.88 + 0.12 / fmax(rounds, 1));
}

static void consider(const struct task *task, const struct matvec_shape *shape, struct offers *offers) {
    if (!task_admits(task, shape, sizeof *shape)) return;
    struct constants constants;
    const int64_t shared_bytes = lay_out(task, shape, &constants);
    if (!shared_bytes) return;
    const struct work work = work_of(task, shape, &constants, shared_bytes);
    if (work.registers > lt_vk_register_limit(shape->threads)) return;
    const int64_t chunks = chunks_of(task, shape);
    const double seconds = lt_vk_seconds(gpu_of(task->device), &work) * streaming_factor(task, shape) *
                           (shape->dot && shape->tokens > 1 && chunks > 1 ? lt_vk_decoding_factor(shape->threads) : 1);
    struct offer offer = {.seconds = seconds + lt_vk_reduce_seconds(task, shape->splits),
                          .scratch_bytes = partial_bytes(task, shape->splits),
                          .packing = lt_block_packing(task, shape->layout)};
    memcpy(offer.knob, shape, sizeof *shape);
    lt_offer(offers, &offer);
    /* Loading and unpacking a block is as much code as two tokens. */
    const int64_t unrolled_work = chunks * shape->steps * shape->rows * (shape->tokens + 2);
    if (!shape->dot || chunks == 1 || chunks > MAX_UNROLLED_CHUNKS || unrolled_work > MAX_UNROLLED_WORK) return;
    offer.knob[offsetof(struct matvec_shape, unroll) / sizeof(int32_t)] = 1;
    offer.seconds -= 0.08 * seconds; /* its loads do not drain after each chunk */
    lt_offer(offers, &offer);
}

static void consider_depths(const struct task *task, struct matvec_shape shape, struct offers *offers) {
    static const int32_t splits[] = {1, 2, 4, 8, 16};
    const int64_t cores = task->device->info.cores;
    for (shape.rows = 1; shape.rows <= 4 && shape.rows * shape.tokens <= MAX_SUMS; shape.rows *= 2)
        for (size_t i = 0; i < COUNT_OF(splits); i++) {
            shape.splits = splits[i];
            const int64_t own = ceil_div(blocks_of(task), (int64_t)shape.k_lanes * shape.splits);
            if (i && (own < 2 || workgroups_of(task, &shape) > 4 * cores)) break;
            /* Only numbers of steps that leave little of the last chunk empty. */
            for (shape.steps = 1; shape.steps <= own && shape.steps * shape.rows <= 16; shape.steps++)
                if (shape.steps == ceil_div(own, ceil_div(own, shape.steps)) &&
                    (shape.steps > 1 || own * shape.rows <= 4))
                    consider(task, &shape, offers);
        }
}

static const char *offer_layout(const struct task *task, struct block_layout layout, struct offers *offers) {
    static const int32_t spreads[] = {1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 32, 64, 128, 256};
    const struct gpu *gpu = gpu_of(task->device);
    const bool quantised = type_is_quantised(task->problem.w_type);
    if (layout.load_words && !(quantised && task->problem.packed))
        return "needs quantised weights that are packed ahead";
    const char *refusal = lt_vk_too_large(task);
    if (refusal) return refusal;
    const bool may_round = quantised && task->problem.precision == LATHE_FAST && gpu_has(gpu, LATHE_FEATURE_DOT);
    const int64_t tokens = ceil_div(task->form.positions, ceil_div(task->form.positions, MAX_TOKENS));
    struct matvec_shape shape = {.tokens = (int32_t)tokens, .layout = layout};
    for (size_t i = 0; i < COUNT_OF(spreads); i++) {
        shape.k_lanes = spreads[i] * layout.blocks;
        const bool power_of_two = !(spreads[i] & (spreads[i] - 1));
        if (i && shape.k_lanes >= 2 * blocks_of(task)) break;
        if (lane_rows(&shape) == 1 && !power_of_two) continue; /* its lanes add up by shuffling */
        for (int64_t threads = shape.k_lanes * lane_rows(&shape); threads <= max_threads(gpu); threads *= 2)
            for (shape.threads = (int32_t)threads, shape.dot = 0; threads >= 64 && shape.dot <= may_round; shape.dot++)
                consider_depths(task, shape, offers);
    }
    return NULL;
}

/* What a first attempt looks like: a workgroup for each few rows, on the caller's bytes, in floats. */
static const char *offer_plain(const struct task *task, struct offers *offers) {
    const char *refusal = lt_vk_too_large(task);
    const struct matvec_shape shape = {
        128, 32, 1, 1, 1, (int32_t)min64(task->form.positions, 2), 0, STORED_BLOCK_LAYOUT};
    if (!refusal) consider(task, &shape, offers);
    return refusal;
}

static const char *offer_stored(const struct task *task, struct offers *offers) {
    return offer_layout(task, STORED_BLOCK_LAYOUT, offers);
}

static const char *offer_columns(const struct task *task, struct offers *offers) {
    return offer_layout(task, (struct block_layout){(int32_t)min64(padded_block_rows(task), MAX_SIZE), 1, 1}, offers);
}

static const char *offer_kmajor(const struct task *task, struct offers *offers) {
    return offer_layout(task, (struct block_layout){1, 1, 4}, offers);
}

static const char *offer_groups4(const struct task *task, struct offers *offers) {
    return offer_layout(task, (struct block_layout){8, 4, 1}, offers);
}

static const char *offer_groups16(const struct task *task, struct offers *offers) {
    return offer_layout(task, SHARED_BLOCK_LAYOUT, offers);
}

static lathe_status prepare(struct lathe_plan *plan) {
    struct state *state = plan->state;
    struct matvec_shape shape;
    memcpy(&shape, plan->offer.knob, sizeof shape);
    struct constants constants;
    lay_out(&plan->task, &shape, &constants);
    state->matvec.workgroups = workgroups_of(&plan->task, &shape);
    const struct shader *shader = shape.unroll        ? &lt_shader_matvec_written_out
                                  : shape.dot         ? &lt_shader_matvec_dot
                                  : constants.SHUFFLE ? &lt_shader_matvec_subgroups
                                                      : &lt_shader_matvec;
    TRY(lt_vk_pipeline(gpu_of(plan->task.device), shader, &constants, &state->matvec.pipeline));
    return lt_vk_reduce_prepare(&plan->task, shape.splits, &state->reduce);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct arguments arguments = lt_vk_arguments(&plan->task, operands, lt_vk_grid(&plan->task.form, 1, 1));
    arguments.extra = lt_block_bias(plan, operands);
    return lt_vk_launch_split(stream, &state->matvec, &state->reduce, arguments, operands->scratch);
}

#define MATVEC_SOLVER(variant, for_families, is_plain)                                                                 \
    const struct solver lt_vk_matvec_##variant = {.name = "matvec_" #variant,                                          \
                                                  .families = (for_families),                                          \
                                                  .plain = (is_plain),                                                 \
                                                  .knobs = {MATVEC_KNOBS},                                             \
                                                  .state_bytes = sizeof(struct state),                                 \
                                                  .offer = offer_##variant,                                            \
                                                  .prepare = prepare,                                                  \
                                                  .enqueue = enqueue};

/* Two of them also take large n, for what the matrix cores cannot. */
MATVEC_SOLVER(plain, FAMILY_MATVEC, true)
MATVEC_SOLVER(stored, FAMILIES_PRODUCT, false)
MATVEC_SOLVER(columns, FAMILY_MATVEC, false)
MATVEC_SOLVER(kmajor, FAMILY_MATVEC, false)
MATVEC_SOLVER(groups4, FAMILY_MATVEC, false)
MATVEC_SOLVER(groups16, FAMILIES_PRODUCT, false)
