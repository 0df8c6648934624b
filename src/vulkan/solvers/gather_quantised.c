/* gather_quantised.comp: quantised weights on matrix cores, in one pass. */
#include "vulkan/solvers/blocks.h"
#include "vulkan/solvers/spans.h"
#include "vulkan/solvers/staging.h"
#include "vulkan/solvers/table.h"
#include "vulkan/solvers/tile.h"

#include <string.h>

enum { MAX_ITEMS = 8, LONGEST_LAP = 8, PLAIN_LAP = 2, MOST_TOKENS = 64 };
enum { REUSED_REGISTERS = 16 }; /* x and the decoders are not all live at once */

struct config {
    struct tiling tiling;
    int32_t buffers;
};

struct search {
    const struct task *task;
    struct offers *offers;
    struct spans spans;
};

static int64_t workgroups_of(const struct task *task, const struct fragments *f, const struct tiling *t) {
    return task->form.groups * ceil_div(task->form.rows, tile_rows(t, f)) *
           ceil_div(task->form.positions, tile_positions(t, f)) * t->splits;
}

/* The end of a lap waits for all loads, so laps are long. Several must be even, as buffers and registers alternate. */
static int64_t lap_of(int64_t stages) {
    const int64_t laps = ceil_div(stages, LONGEST_LAP);
    return laps == 1 ? stages : round_up(ceil_div(stages, laps), 2);
}

/* Returns the bytes of shared memory, or 0 if the configuration does not fit. */
static int64_t lay_out(const struct task *task, const struct spans *spans, const struct config *config,
                       struct constants *c) {
    const struct tiling *t = &config->tiling;
    lt_vk_tiling_constants(task, &spans->fragments, t, c);
    lt_vk_span_constants(task, spans, c);
    c->STEPS = spans->steps;
    c->BUFFERS = config->buffers;
    c->UNROLL = lap_of(team_spans(spans, t));
    const int64_t cells = lt_vk_staging_constants(&(struct staging){.fold = FOLD_ALL, .pad = 1},
                                                  tile_positions(t, &spans->fragments), spans->steps * t->teams_k, c);
    return lt_vk_reserve_cells(task, config->buffers * cells, c);
}

static void consider(const struct search *s, const struct config *config) {
    const struct tiling *t = &config->tiling;
    struct constants constants;
    const int64_t shared_bytes = lay_out(s->task, &s->spans, config, &constants),
                  workgroups = workgroups_of(s->task, &s->spans.fragments, t);
    if (!shared_bytes || workgroups > MAX_SIZE) return;
    struct work work = lt_vk_tiling_work(s->task, &constants, shared_bytes);
    const double stages = (double)round_up(team_spans(&s->spans, t), constants.UNROLL);
    lt_vk_staging_work(s->task, &constants, stages, &work);
    lt_vk_span_work(s->task, &s->spans, t, stages, &work);
    work.workgroups = (double)workgroups;
    work.registers += (double)s->spans.fragments.input_words * t->team_n - REUSED_REGISTERS;
    const bool fits =
        work.registers <= lt_vk_register_limit(constants.THREADS) && lt_vk_staging_items(&constants) <= MAX_ITEMS;
    /* Where a lane holds many rows nothing fits, but the least tilings are still offered. */
    if (!fits && (s->spans.steps <= 8 || t->team_m * t->team_n * t->teams_n > 1)) return;
    const double seconds = lt_vk_decoding_factor(constants.THREADS) * lt_vk_seconds(gpu_of(s->task->device), &work);
    struct offer offer = {.seconds = seconds + lt_vk_reduce_seconds(s->task, t->splits),
                          .scratch_bytes = partial_bytes(s->task, t->splits),
                          .packing = s->spans.packing};
    memcpy(offer.knob, config, sizeof *config);
    lt_offer(s->offers, &offer);
}

static void consider_tiling(void *context, struct tiling tiling) {
    const struct search *s = context;
    tiling.steps = tiling.ahead = 1;
    for (int32_t buffers = (int32_t)min64(team_spans(&s->spans, &tiling), 2); buffers > 0; buffers--)
        consider(s, &(struct config){tiling, buffers});
}

static const char *offer(const struct task *task, struct offers *offers) {
    struct search search = {task, offers};
    const char *refusal = lt_vk_spans(task, &search.spans);
    if (refusal) return refusal;
    if (task->form.positions == 1 || task->form.positions > MOST_TOKENS) return "is for 2 to 64 rows of x";
    lt_vk_each_tiling(task, &search.spans.fragments, search.spans.count, consider_tiling, &search);
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    struct tile_kernels *kernels = plan->state;
    struct config config;
    memcpy(&config, plan->offer.knob, sizeof config);
    struct spans spans;
    lt_vk_spans(task, &spans);
    struct constants constants;
    if (!lay_out(task, &spans, &config, &constants)) return FAIL(LATHE_UNSUPPORTED, "the tile does not fit");
    kernels->grid = lt_vk_grid(&task->form, 1, 1);
    kernels->tile.workgroups = workgroups_of(task, &spans.fragments, &config.tiling);
    const struct shader *shader =
        constants.UNROLL > PLAIN_LAP ? &lt_shader_gather_quantised_written_out : &lt_shader_gather_quantised;
    TRY(lt_vk_pipeline(gpu_of(task->device), shader, &constants, &kernels->tile.pipeline));
    return lt_vk_reduce_prepare(task, config.tiling.splits, &kernels->reduce);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    return lt_vk_tile_enqueue(stream, &plan->task, plan->state, operands);
}

const struct solver lt_vk_gather_quantised = {
    .name = "gather_quantised",
    .families = FAMILIES_PRODUCT,
    .knobs = {TILING_KNOBS, "buffers"},
    .state_bytes = sizeof(struct tile_kernels),
    .offer = offer,
    .prepare = prepare,
    .enqueue = enqueue,
};
