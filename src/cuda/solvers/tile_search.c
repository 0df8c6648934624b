/* Which tilings are worth offering, and what each costs. */
#include "cuda/solvers/cost.h"
#include "cuda/solvers/tiling.h"
#include "pack/rows.h"

enum { MAX_SPLITS = 32, MAX_PANEL_STEPS = 8 };

struct search {
    const struct task *task;
    enum feed feed;
    tile_taker take;
    void *context;
};

static double tile_seconds(const struct search *s, const struct tiling *t, const struct tile_arguments *a,
                           int64_t shared_bytes) {
    const struct task *task = s->task;
    const double cores = task->device->info.cores,
                 blocks = fmin((double)lt_cu_tile_blocks(task, t, shared_bytes), a->jobs);
    const double abreast = ceil(blocks / cores), rounds = ceil(a->jobs / blocks), stages = a->split_stages;
    const double filled = (double)a->fold_steps / (a->chunks.value * a->steps),
                 turns = filled * a->steps * a->halo_taps;
    const double items = (double)a->window.pixels.value * a->window.cells.value;
    const double multiply = abreast * turns * t->blocks * t->teams * fmax(t->rows / 2.0, 16 + t->rows / 4.0 + 4);
    const double convert = s->feed == FEED_DIRECT ? 900 + ceil(items / (TEAM * t->teams)) * 150 : 0;
    const double copy = abreast * filled * a->stage_bytes / 50;
    const double stage = pow(pow(multiply, 4) + pow(convert, 4) + pow(copy, 4), 0.25) + 100 + (t->ring < 3 ? 100 : 0);
    const double store =
        t->rows / 16.0 * (a->y.transposed ? 250 + 200 * t->blocks : 200 + 100 * t->blocks) * (t->lead ? 0.7 : 1);
    const double y_bytes = t->splits > 1 ? (double)partial_bytes(task, t) : (double)task->shape.y_bytes;
    const double cycles = together(rounds * (stages * stage + store + 300),
                                   0.7 * memory_cycles(task, (double)task->shape.x_bytes + y_bytes));
    const double finish = t->splits > 1 ? pass_seconds(task, (double)y_elements(&task->form), 60 + 4.0 * t->splits,
                                                       ceil(t->splits / 8.0), y_bytes)
                                        : 0;
    return (LAUNCH_CYCLES + fmin(multiply, convert) + cycles) / CLOCK + finish;
}

/* Returns whether the tiling fits. */
static bool consider(const struct search *s, const struct tiling *t, struct tile_arguments *a) {
    const int64_t shared_bytes = lt_cu_tile_lay_out(s->task, s->feed, t, a);
    if (!shared_bytes) return false;
    struct offer offer = {.seconds = tile_seconds(s, t, a, shared_bytes), .scratch_bytes = partial_bytes(s->task, t)};
    memcpy(offer.knob, t, sizeof *t);
    s->take(s->context, offer, a);
    return true;
}

/* Only to fill the device. */
static void each_split(const struct search *s, struct tiling t, int64_t jobs, int64_t stages) {
    static const int32_t rings[] = {2, 3, 4, 6};
    const int64_t cores = s->task->device->info.cores;
    for (int64_t wanted = 1; wanted <= min64(stages, MAX_SPLITS) && (wanted == 1 || jobs * wanted <= 2 * cores);
         wanted += ceil_div(wanted, 2)) {
        const int64_t split_stages = ceil_div(stages, wanted);
        const int64_t of_a_block = split_stages * ceil_div(jobs * wanted, cores);
        t.splits = (int32_t)ceil_div(stages, split_stages);
        for (size_t i = 0; i < COUNT_OF(rings) && (i == 0 || rings[i - 1] < of_a_block); i++) {
            struct tile_arguments a;
            t.ring = (int32_t)min64(rings[i], of_a_block);
            t.lead = 0;
            if (!task_admits(s->task, &t, sizeof t)) continue;
            if (!consider(s, &t, &a)) break;
            t.lead = t.ring / 2;
            if (t.teams > 1 && jobs > cores && t.ring > 2) consider(s, &t, &a);
        }
    }
}

/* Each number of stages gets the fewest steps that allow it. */
static void each_stage(const struct search *s, struct tiling t) {
    const int64_t fold_steps = lt_cu_tile_order(&s->task->form, s->feed, t.fold).fold_steps;
    const int64_t most = s->feed == FEED_PANELS ? MAX_PANEL_STEPS : MAX_TURNS;
    for (t.steps = 1; t.steps <= min64(fold_steps, most); t.steps++) {
        if (t.steps != ceil_div(fold_steps, ceil_div(fold_steps, t.steps)) || !task_admits(s->task, &t, sizeof t))
            continue;
        struct tiling least = t;
        struct tile_arguments a;
        least.ring = least.splits = 1;
        if (!lt_cu_tile_lay_out(s->task, s->feed, &least, &a)) return;
        each_split(s, t, a.jobs, a.stages);
    }
}

static void each_fold(const struct search *s, struct tiling t) {
    const struct form_axis *axis = s->task->form.axis;
    if (!task_admits(s->task, &t, sizeof t)) return;
    for (t.fold = FOLD_DEPTH; t.fold <= (s->feed == FEED_DIRECT ? FOLD_ALL : FOLD_DEPTH); t.fold++)
        if (t.fold == FOLD_DEPTH || axis[t.fold == FOLD_HEIGHT ? HEIGHT : WIDTH].taps > 1) each_stage(s, t);
}

static void each_shape(const struct search *s, struct tiling t) {
    const bool flat = s->feed == FEED_PANELS || s->task->form.axis[HEIGHT].out == 1;
    for (t.lines = 1; t.lines <= (flat ? 1 : STRIPES); t.lines *= STRIPES)
        for (t.stacked = 0; t.stacked <= (!flat && t.teams > 1); t.stacked++) each_fold(s, t);
}

void lt_cu_tile_search(const struct task *task, enum feed feed, tile_taker take, void *context) {
    const struct search s = {task, feed, take, context};
    const int64_t most_rows =
        min64(runs_hopper_code(task->device) ? HOPPER_ROWS : AMPERE_ROWS, max64(2 * task->form.rows - 1, LEAST_ROWS));
    for (struct tiling t = {LEAST_ROWS}; t.rows <= most_rows; t.rows *= 2) {
        t.run = !is_planar(task) && task->problem.y_type != LATHE_F32 ? 8 : 4;
        for (t.blocks = 1; t.blocks <= MAX_BLOCKS; t.blocks++)
            for (t.teams = 1; t.teams <= MAX_TEAMS; t.teams++) each_shape(&s, t);
    }
}
