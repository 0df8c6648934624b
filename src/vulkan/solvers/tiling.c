#include "vulkan/solvers/tiling.h"

#include "base/number.h"

#include <math.h>

enum { MAX_TEAMS = 16, MAX_SUM_REGISTERS = 128 };

/* Tilings whose rough estimate is further than this behind the best are not worth a closer look. */
static const double SHORTLIST_MARGIN = 1.5;

struct search {
    const struct task *task;
    const struct fragments *fragments;
    int64_t steps;
    double best[2];                                     /* rough estimates: of those without scratch, and of all */
    void (*visit)(void *context, struct tiling tiling); /* NULL while finding the best */
    void *context;
};

/* Counts only the products and the operands. */
static double rough_seconds(const struct search *s, const struct tiling *t, int64_t tiles) {
    const struct fragments *f = s->fragments;
    const double terms = (double)(s->task->form.channels * s->task->form.taps) / t->splits;
    const double rows = (double)tile_rows(t, f), positions = (double)tile_positions(t, f),
                 element = 16.0 / (double)f->cell;
    const struct work work = {.workgroups = (double)tiles * t->splits,
                              .threads = (double)(teams_of(t) * f->lanes),
                              .registers = 64 + (double)(f->m * f->n) * t->team_m * t->team_n / (double)f->lanes,
                              .matrix_madds = f->on_matrices ? terms * rows * positions : 0,
                              .instructions = f->on_matrices ? 0 : terms * rows * positions,
                              .cache_bytes = terms * element * (rows * t->teams_n + positions * t->teams_m / 2),
                              .fetched_bytes = terms * element * (rows + positions),
                              .end_instructions = 4 * rows * positions * t->teams_k};
    return lt_vk_seconds(gpu_of(s->task->device), &work) + lt_vk_reduce_seconds(s->task, t->splits);
}

/* Sharing a sum costs a reduction, so it is only for problems that cannot fill the device otherwise. */
static void each_depth(struct search *s, struct tiling t) {
    static const int32_t depths[] = {1, 2, 3, 4, 6, 8, 12, 16};
    const struct form *form = &s->task->form;
    const struct gpu *gpu = gpu_of(s->task->device);
    const int64_t cores = gpu->base.info.cores, most = min64(MAX_TEAMS, max_threads(gpu) / s->fragments->lanes);
    const int64_t tiles = form->groups * ceil_div(form->rows, tile_rows(&t, s->fragments)) *
                          ceil_div(form->batch * form->positions, tile_positions(&t, s->fragments));
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        t.teams_k = depths[i];
        if (teams_of(&t) > most || t.teams_k > s->steps || (i && tiles * teams_of(&t) > 64 * cores)) return;
        for (size_t j = 0; j < COUNT_OF(depths); j++) {
            t.splits = depths[j];
            if ((int64_t)t.teams_k * t.splits > s->steps || (j && tiles * t.splits > 2 * cores)) break;
            if (!task_admits(s->task, &t, sizeof t)) continue;
            const double seconds = rough_seconds(s, &t, tiles);
            for (size_t kind = j > 0; kind < COUNT_OF(s->best); kind++) s->best[kind] = fmin(s->best[kind], seconds);
            /* The least tiling is there for when nothing larger fits. */
            const bool least = t.team_m * t.team_n * t.teams_n * t.teams_k * t.splits == 1;
            if (s->visit && (least || seconds <= SHORTLIST_MARGIN * s->best[j > 0])) s->visit(s->context, t);
        }
    }
}

static void each_shape(struct search *s) {
    static const int32_t team_counts[] = {1, 2, 3, 4, 6, 8};
    const struct fragments *f = s->fragments;
    const int64_t rows = ceil_div(s->task->form.rows, f->m);
    /* Twice the positions, since a tile with a halo computes some that it drops. */
    const int64_t columns = ceil_div(2 * s->task->form.batch * s->task->form.positions, f->n);
    const int64_t most_fragments = min64(MAX_SUM_REGISTERS * f->lanes / (f->m * f->n), 32);
    struct tiling t = {0};
    for (t.team_m = 1; t.team_m <= 4; t.team_m++)
        for (t.team_n = 1; t.team_n <= 8 && (int64_t)t.team_m * t.team_n <= most_fragments; t.team_n++)
            for (size_t i = 0; i < COUNT_OF(team_counts) && (int64_t)t.team_m * team_counts[i] < 2 * rows; i++)
                for (size_t j = 0; j < COUNT_OF(team_counts) && (int64_t)t.team_n * team_counts[j] <= columns; j++) {
                    t.teams_m = team_counts[i];
                    t.teams_n = team_counts[j];
                    if (task_admits(s->task, &t, sizeof t)) each_depth(s, t);
                }
}

void lt_vk_each_tiling(const struct task *task, const struct fragments *fragments, int64_t steps,
                       void (*visit)(void *context, struct tiling tiling), void *context) {
    struct search search = {task, fragments, steps, {INFINITY, INFINITY}, NULL, context};
    each_shape(&search);
    search.visit = visit;
    each_shape(&search);
}

/* A patch is as long as it can be in the direction in which y is contiguous. Returns the cells of all teams' patches.
 */
static int64_t shape_patch(const struct task *task, int64_t cell_limit, struct constants *c) {
    const bool planar = c->LAYOUT == LATHE_PLANAR,
               by_position = !planar || !uses_matrices(c) || (c->WIDE_STORES && c->TRANSPOSED);
    const int64_t teams = c->THREADS / c->LANES, whole = planar ? c->TEAM_N : c->TEAM_M;
    /* Teams along k meet at two barriers for each patch, and an odd row would otherwise go a fragment at a time. */
    const bool at_once = c->BATCH && c->TEAMS_K > 1 && whole % 2 && uses_matrices(c);
    const int64_t usual = planar ? max64(32 / c->FRAGMENT_N, 1) : 4;
    for (int64_t length = at_once ? whole : min64(whole, usual); length >= 1; length--) {
        if (whole % length) continue;
        c->PATCH_M = !planar ? length : uses_matrices(c) ? 1 : c->TEAM_M;
        c->PATCH_N = planar ? length : 1;
        const int64_t rows = (int64_t)c->PATCH_M * c->FRAGMENT_M, positions = (int64_t)c->PATCH_N * c->FRAGMENT_N;
        /* The padding keeps the lanes of a store in different banks. */
        c->PATCH_PITCH = by_position ? rows / 4 | 1 : positions / 4 + 2;
        c->LANE_PHASES = planar ? gcd64(task->form.axis[WIDTH].phases, rows) : 1;
        const int64_t cells = teams * (by_position ? positions : rows) * c->PATCH_PITCH;
        if (cells <= cell_limit) return cells;
    }
    return 0;
}

/* Whether every four elements that are neighbours in a patch are one aligned piece of y, or all outside it. */
static bool writes_fours(const struct form *form, const struct fragments *fragments, bool planar) {
    const struct form_axis *width = &form->axis[WIDTH];
    if (!planar) return !form->transposed && form->filters % 4 == 0;
    if (form->transposed) return (width->phases | width->crop | width->extent) % 4 == 0;
    return fragments->on_matrices && form->positions % 4 == 0;
}

void lt_vk_tiling_constants(const struct task *task, const struct fragments *fragments, const struct tiling *tiling,
                            struct constants *c) {
    *c = lt_vk_constants(task);
    lt_vk_fragment_constants(fragments, c);
    c->THREADS = teams_of(tiling) * fragments->lanes;
    c->TEAM_M = tiling->team_m;
    c->TEAM_N = tiling->team_n;
    c->TEAMS_M = tiling->teams_m;
    c->TEAMS_N = tiling->teams_n;
    c->TEAMS_K = tiling->teams_k;

    c->STEPS = tiling->steps;
    c->AHEAD = tiling->ahead;
    lt_vk_split_constants(tiling->splits, c);
    c->WIDE_STORES = writes_fours(&task->form, fragments, c->LAYOUT == LATHE_PLANAR);
}

int64_t lt_vk_reserve_cells(const struct task *task, int64_t cells, struct constants *c) {
    const int64_t others = (int64_t)sizeof(struct row_terms) * c->TEAMS_M * c->TEAM_M * c->FRAGMENT_M +
                           (int64_t)sizeof(float) * c->TEAMS_N * c->TEAM_N * c->FRAGMENT_N;
    const int64_t cell_limit = (gpu_of(task->device)->hardware.limits.maxComputeSharedMemorySize - others) / 16 - 2;
    const int64_t patch_cells = shape_patch(task, cell_limit, c);
    if (!patch_cells || cells > cell_limit) return 0;
    c->SHARED_CELLS = max64(cells, patch_cells);
    return (int64_t)16 * c->SHARED_CELLS + others;
}

struct work lt_vk_tiling_work(const struct task *task, const struct constants *c, int64_t shared_bytes) {
    const double team_sums = (double)c->TEAM_M * c->TEAM_N * c->FRAGMENT_M * c->FRAGMENT_N;
    const double outputs = team_sums * c->TEAMS_M * c->TEAMS_N;
    const double y_bytes =
        c->SPLITS > 1 ? (double)partial_bytes(task, c->SPLITS) : (double)task->shape.y_bytes * (1 + c->RESIDUAL);
    const double scatter = c->LAYOUT == LATHE_PLANAR ? fmin((double)c->PHASES_W / c->LANE_PHASES, 8) : 1;
    const double patches = (double)c->TEAM_M * c->TEAM_N / (c->PATCH_M * c->PATCH_N);
    return (struct work){.threads = c->THREADS,
                         .registers = 28 + team_sums / c->LANES,
                         .shared_bytes = (double)shared_bytes,
                         .cache_bytes = outputs * (8.0 * c->TEAMS_K + 8 * scatter),
                         .fetched_bytes = outputs * (double)type_bytes(c->Y_TYPE) * scatter,
                         .end_instructions = outputs * (c->WIDE_STORES ? 3.0 + c->TEAMS_K : 7.0 + 2 * c->TEAMS_K) +
                                             c->THREADS * (100 + 60 * patches),
                         .code_instructions = 400,
                         .memory_bytes = y_bytes};
}

void lt_vk_split_constants(int64_t splits, struct constants *constants) {
    constants->SPLITS = splits;
    if (splits == 1) return;
    constants->Y_TYPE = LATHE_F32;
    constants->ACTIVATION = LATHE_NO_ACTIVATION;
    constants->RESIDUAL = false;
}

double lt_vk_reduce_seconds(const struct task *task, int64_t splits) {
    if (splits == 1) return 0;
    const struct work work = {.workgroups = (double)ceil_div(y_elements(&task->form), SIMPLE_THREADS),
                              .threads = SIMPLE_THREADS,
                              .registers = 32,
                              .instructions = SIMPLE_THREADS * (20 + 4 * (double)splits),
                              .fetched_bytes = SIMPLE_THREADS * 4 * (double)(splits + 1),
                              .code_instructions = 100};
    return lt_vk_seconds(gpu_of(task->device), &work);
}

lathe_status lt_vk_reduce_prepare(const struct task *task, int64_t splits, struct kernel *reduce) {
    if (splits == 1) return lt_ok();
    struct constants constants = lt_vk_constants(task);
    constants.THREADS = SIMPLE_THREADS;
    constants.SPLITS = splits;
    reduce->workgroups = ceil_div(y_elements(&task->form), SIMPLE_THREADS);
    return lt_vk_pipeline(gpu_of(task->device), &lt_shader_reduce, &constants, &reduce->pipeline);
}

lathe_status lt_vk_launch_split(struct lathe_stream *stream, const struct kernel *kernel, const struct kernel *reduce,
                                struct arguments arguments, uint64_t partials) {
    if (!reduce->pipeline) return launch(stream, kernel, arguments);
    struct arguments first = arguments;
    first.y = arguments.x = partials;
    TRY(launch(stream, kernel, first));
    lt_vk_barrier(stream);
    return launch(stream, reduce, arguments);
}
