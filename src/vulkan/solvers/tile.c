#include "vulkan/solvers/tile.h"

#include <math.h>
#include <string.h>

/* Longer unrolled loops compile slowly, and outgrow the instruction cache. */
enum { MAX_UNROLLED_MATRICES = 300, MAX_UNROLLED_VECTORS = 320, MAX_ITEMS = 8 };
enum { KEPT_FOR_EACH_TILING = 5 };
static const double DOUBT = 1.005; /* ranks a variant just behind its usual form */

struct search {
    const struct task *task;
    const struct fragments *fragments;
    enum tile_method method;
    void (*take)(void *context, const struct offer *offer);
    void *context;
    struct staging staging;
    struct sum_order order;
    struct packing packing;
    struct offer kept[KEPT_FOR_EACH_TILING];
    int kept_count;
};

/* A configuration, worked out. */
struct layout {
    struct constants constants;
    struct grid grid;
    int64_t shared_bytes, workgroups, stages, turns; /* stages of one workgroup, turns of one stage */
};

static bool lay_out(const struct task *task, const struct fragments *f, const struct tile_config *config,
                    struct layout *layout) {
    const struct form *form = &task->form;
    const struct tiling *t = &config->tiling;
    const struct sum_order order = lt_sum_order(form, config->staging.fold);
    const int64_t stage_steps = (int64_t)t->steps * t->teams_k, all_stages = ceil_div(order.terms, stage_steps * f->k);
    layout->stages = ceil_div(all_stages, t->splits);
    layout->turns = t->steps * order.halo_taps;
    if (layout->stages * (t->splits - 1) >= all_stages) return false;
    if (config->unroll > 1 && all_stages % ((int64_t)t->splits * config->unroll)) return false;

    struct constants *c = &layout->constants;
    lt_vk_tiling_constants(task, f, t, c);
    if (config->fixed) lt_vk_fix_size(form, c);
    if (!lt_vk_staging_constants(&config->staging, tile_positions(t, f), stage_steps, c)) return false;
    const int64_t stage_fragments = layout->turns * t->team_m * t->teams_m * t->teams_k;
    if (!f->on_matrices) c->BUFFER_CELLS += stage_fragments * f->weight_bytes / 16;
    c->BUFFERS = config->buffers;
    if (c->BUFFERS > layout->stages) return false;
    layout->shared_bytes = lt_vk_reserve_cells(task, (int64_t)c->BUFFERS * c->BUFFER_CELLS, c);
    c->SKIP_OUTSIDE = config->skip;
    c->EARLY_WEIGHTS = config->early;
    c->UNROLL = config->unroll;
    if (c->LAYOUT == LATHE_PLANAR && !c->GATHER && !c->TRANSPOSED)
        c->WIDE_STORES &= form->axis[WIDTH].out % 4 == 0 && c->TILE_W % 4 == 0 && (c->STRIPS || c->TILE_H == 1);

    layout->grid = lt_vk_grid(form, c->TILE_H, c->GATHER ? 1 : c->TILE_W);
    const int64_t tiles = ceil_div(form->batch * grid_volume(layout->grid), c->GATHER ? c->TILE_W : 1);
    layout->workgroups = tiles * form->groups * ceil_div(form->rows, tile_rows(t, f)) * t->splits;
    return layout->shared_bytes && layout->workgroups <= MAX_SIZE && lt_vk_staging_items(c) <= MAX_ITEMS;
}

static struct work work_of(const struct search *s, const struct layout *layout) {
    const struct constants *c = &layout->constants;
    const struct fragments *f = s->fragments;
    struct work work = lt_vk_tiling_work(s->task, c, layout->shared_bytes);
    lt_vk_staging_work(s->task, c, (double)layout->stages, &work);

    /* For one team in one stage. */
    const double turns = (double)layout->turns, taps_down = (double)c->TAPS_H / c->FOLD_H;
    const bool shared_rows = c->STRIPS && c->STRIDE_H == c->DILATION_H;
    const double products = turns * c->TEAM_M * c->TEAM_N, weights = turns * c->TEAM_M;
    const double inputs = shared_rows ? (double)c->STEPS * c->TAPS_W * (c->TEAM_N + taps_down - 1) : turns * c->TEAM_N;
    const double each_lane = products * (f->on_matrices ? 2 : 16) + weights * (double)f->weight_words / 4 + inputs + 20;
    const double conflicts = (double)gcd64(c->CELL_PITCH, 8), times = (double)layout->stages * c->THREADS / c->LANES;

    work.workgroups = (double)layout->workgroups;
    work.registers += (double)f->weight_words * c->TEAM_M * (c->AHEAD * (1 + c->EARLY_WEIGHTS) + 1) +
                      (double)f->input_words * (shared_rows ? c->TEAM_N + 1 : 2) + (f->on_matrices ? 0 : 32);
    work.matrix_madds = f->on_matrices ? times * products * (double)(f->m * f->n * f->k) : 0;
    work.instructions += times * each_lane * c->LANES;
    work.code_instructions += each_lane;
    work.cache_bytes +=
        times * 4 * c->LANES * (weights * (double)f->weight_words + inputs * (double)f->input_words * conflicts);
    work.fetched_bytes += times / c->TEAMS_N * weights * (double)f->weight_bytes;
    work.turns = (double)layout->stages * turns / (c->AHEAD + 1);
    if (!f->on_matrices) { /* weights are staged, like x */
        const double own_words = weights * (double)f->weight_words / (c->TEAMS_N * c->LANES);
        work.registers += own_words - (double)f->weight_words * c->TEAM_M / 2;
        work.instructions += times * 3 * own_words * c->LANES;
        work.turns = 0;
    }
    work.memory_bytes += (double)s->packing.bytes;
    return work;
}

static bool estimate(const struct search *s, const struct tile_config *config, struct offer *offer) {
    struct layout layout;
    if (!lay_out(s->task, s->fragments, config, &layout)) return false;
    const struct work work = work_of(s, &layout);
    const int64_t splits = config->tiling.splits;
    *offer =
        (struct offer){.seconds = lt_vk_seconds(gpu_of(s->task->device), &work) + lt_vk_reduce_seconds(s->task, splits),
                       .scratch_bytes = partial_bytes(s->task, splits),
                       .packing = s->packing};
    memcpy(offer->knob, config, sizeof *config);
    return work.registers <= lt_vk_register_limit(layout.constants.THREADS);
}

/* Keeps the best few configurations of one tiling. */
static void consider(struct search *s, const struct tile_config *config, double doubt) {
    struct offer offer;
    if (!task_admits(s->task, config, sizeof *config) || !estimate(s, config, &offer)) return;
    offer.seconds *= doubt;
    if (s->task->pin) {
        s->take(s->context, &offer);
        return;
    }
    int rank = s->kept_count;
    while (rank > 0 && offer.seconds < s->kept[rank - 1].seconds) rank--;
    if (rank == KEPT_FOR_EACH_TILING) return;
    if (s->kept_count < KEPT_FOR_EACH_TILING) s->kept_count++;
    memmove(&s->kept[rank + 1], &s->kept[rank], (s->kept_count - 1 - rank) * sizeof offer);
    s->kept[rank] = offer;
}

/* These go with any configuration. They would crowd a whole search, so tuning comes to them from its winner. */
static void consider_refinements(struct search *s, struct tile_config config, double doubt) {
    const bool may_start_early =
        config.tiling.ahead &&
        s->order.terms > s->fragments->k * config.tiling.steps * config.tiling.teams_k * config.tiling.splits;
    const int32_t open = s->task->pin != NULL;
    for (config.early = 0; config.early <= may_start_early; config.early++)
        for (config.unroll = 1; config.unroll <= 1 + (open && s->fragments->on_matrices); config.unroll++)
            for (config.fixed = 0; config.fixed <= open; config.fixed++)
                consider(s, &config, config.early ? doubt * DOUBT : doubt);
}

/* The model cannot tell what these small changes do. They rank a little behind, and measuring decides. */
static void consider_variants(struct search *s, const struct tile_config *usual) {
    const struct form *form = &s->task->form;
    const struct fragments *f = s->fragments;
    const struct tiling *t = &usual->tiling;
    const int64_t stage_terms = f->k * t->steps * t->teams_k;
    consider_refinements(s, *usual, 1);
    struct tile_config variant = *usual;
    variant.staging.pad = 0;
    if (stage_terms == 2 * f->cell) consider_refinements(s, variant, DOUBT);
    variant = *usual;
    variant.skip = 1;
    if (ceil_div(form->rows, f->m * t->team_m) % t->teams_m) consider_refinements(s, variant, DOUBT);
    variant = *usual;
    variant.staging.shuffle = 1;
    if (f->on_matrices && s->method == TILE_GATHER && form->x.channel > 1 && form->taps > 1 &&
        form->channels % f->cell && tile_positions(t, f) % f->lanes == 0 && f->lanes >= f->cell)
        consider_refinements(s, variant, 1);
}

static void consider_widths(struct search *s, struct tile_config config) {
    const struct form_axis *axis = s->task->form.axis;
    const int64_t n = s->fragments->n, positions = tile_positions(&config.tiling, s->fragments);
    if (s->method == TILE_GATHER) {
        consider_variants(s, &config);
        return;
    }
    config.staging.strips = 1;
    for (int64_t across = 1;
         axis[HEIGHT].out > 1 && across <= config.tiling.teams_n && (across - 1) * n < axis[WIDTH].out; across++) {
        config.staging.width = (int32_t)(across * n);
        if (config.tiling.teams_n % across == 0) consider_variants(s, &config);
    }
    /* Whole rows or equal parts of them, where several fit in a tile; else one long piece of a row. */
    config.staging.strips = 0;
    for (int64_t parts = 1; axis[HEIGHT].out > 1 && parts <= 2; parts++) {
        config.staging.width = (int32_t)ceil_div(axis[WIDTH].out, parts);
        if (config.staging.width % n && config.staging.width < positions) consider_variants(s, &config);
    }
    config.staging.width = (int32_t)positions;
    if (axis[HEIGHT].out == 1 || s->staging.fold == FOLD_HEIGHT || axis[HEIGHT].taps == 1)
        consider_variants(s, &config);
}

static void consider_tiling(void *context, struct tiling tiling) {
    struct search *s = context;
    s->kept_count = 0;
    const struct fragments *f = s->fragments;
    const int64_t all_steps = ceil_div(s->order.terms, f->k),
                  most = f->on_matrices ? MAX_UNROLLED_MATRICES : MAX_UNROLLED_VECTORS;
    for (tiling.steps = 1; tiling.steps <= 8; tiling.steps = tiling.steps < 4 ? tiling.steps + 1 : 2 * tiling.steps) {
        const int64_t turns = tiling.steps * s->order.halo_taps;
        if (turns * tiling.team_m * tiling.team_n > most ||
            (int64_t)tiling.steps * tiling.teams_k * tiling.splits >= 2 * all_steps)
            break;
        /* Plain weights are staged with x. Matrices want as many ahead as the registers hold. */
        const int32_t choices[] = {1, 2, 3, 18 / tiling.team_m};
        for (size_t i = 0; i < (f->on_matrices ? COUNT_OF(choices) : 1) && (i == 0 || choices[i - 1] < turns); i++) {
            tiling.ahead = f->on_matrices ? (int32_t)min64(choices[i], turns) : 0;
            for (int32_t buffers = 2; buffers > 0; buffers--)
                consider_widths(s, (struct tile_config){tiling, s->staging, .buffers = buffers});
        }
    }
    /* The model errs alike on all of them, so a second and a third must not crowd other tilings out of the trial. */
    for (int rank = 0; rank < s->kept_count; rank++) {
        s->kept[rank].seconds *= 1 + 0.012 * rank;
        s->take(s->context, &s->kept[rank]);
    }
}

void lt_vk_tile_search(const struct task *task, const struct fragments *fragments, enum tile_method method,
                       void (*take)(void *context, const struct offer *offer), void *context) {
    const struct form *form = &task->form;
    /* Folding the height fills up steps that few channels would leave mostly empty, and shrinks a very tall halo. */
    const bool may_fold_height =
        method == TILE_HALO && form->axis[HEIGHT].taps > 1 &&
        (form->channels < 2 * fragments->k || form->axis[HEIGHT].dilation > 2 || form->taps > 25);
    const enum fold first = method == TILE_GATHER ? FOLD_ALL : FOLD_DEPTH, last = may_fold_height ? FOLD_HEIGHT : first;
    for (enum fold fold = first; fold <= last; fold++) {
        struct search search = {task,
                                fragments,
                                method,
                                take,
                                context,
                                {.fold = fold, .pad = 1},
                                lt_sum_order(form, fold),
                                lt_vk_fragment_packing(task, fragments, fold)};
        lt_vk_each_tiling(task, fragments, ceil_div(search.order.terms, fragments->k), consider_tiling, &search);
    }
}

lathe_status lt_vk_tile_prepare(const struct task *task, const struct fragments *fragments, const struct offer *offer,
                                struct tile_kernels *kernels) {
    struct tile_config config;
    memcpy(&config, offer->knob, sizeof config);
    struct layout layout;
    if (!lay_out(task, fragments, &config, &layout)) return FAIL(LATHE_UNSUPPORTED, "the tile does not fit");
    kernels->grid = layout.grid;
    kernels->tile.workgroups = layout.workgroups;
    const struct shader *shader = !fragments->on_matrices             ? &lt_shader_tile
                                  : config.unroll > 1 || config.fixed ? &lt_shader_tile_written_out
                                                                      : &lt_shader_tile_matrix;
    TRY(lt_vk_pipeline(gpu_of(task->device), shader, &layout.constants, &kernels->tile.pipeline));
    return lt_vk_reduce_prepare(task, config.tiling.splits, &kernels->reduce);
}

lathe_status lt_vk_tile_enqueue(struct lathe_stream *stream, const struct task *task,
                                const struct tile_kernels *kernels, const struct operands *operands) {
    return lt_vk_launch_split(stream, &kernels->tile, &kernels->reduce, lt_vk_arguments(task, operands, kernels->grid),
                              operands->scratch);
}
