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

/* In cycles, for one job of each of the `abreast` blocks on a core. The numbers here and below are fitted to timed
 * tilings on an H200, so each also stands for effects that the model does not name. */
struct job_cost {
    double fill, multiply; /* of one stage */
    double store;
};

static struct job_cost job_cost(const struct search *s, const struct tiling *t, const struct tile_arguments *a,
                                double abreast, double shared_bytes) {
    const double filled = (double)a->fold_steps / (a->chunks.value * a->steps), teams = abreast * t->teams;
    const double instruction = fmax(teams * fmax(0.413 * t->rows, 17.6 + 0.275 * t->rows), 31);
    const double scattered = a->store != STORE_SINGLES ? 0 : a->y.transposed ? 16.8 : 10.9;
    struct job_cost cost = {abreast * filled * a->stage_bytes / 50,
                            filled * a->steps * a->halo_taps * t->blocks * instruction + 300 / teams,
                            t->rows * t->blocks * teams * (8.35 + scattered) *
                                (abreast > 1 ? 0.43
                                 : t->lead   ? 0.97
                                             : 1)};
    if (s->feed == FEED_BLOCKS) {
        cost.fill = nearly_largest(cost.fill, 900 + 6 * abreast * t->rows);
        cost.multiply += abreast * t->rows;
    }
    if (s->feed != FEED_DIRECT) return cost;
    /* Short lines waste part of what is fetched, and shared memory is taken from the cache that loads pass through. */
    const double squeeze = 1 + 0.43 * pow(abreast * shared_bytes / 228e3, 4);
    const double traffic = abreast * filled * a->window.items * (0.136 + 1.26 / a->window.width.value) * squeeze;
    cost.fill =
        nearly_largest(1020 + 146 * a->thread_items + traffic, abreast * filled * a->steps * a->step_bytes / 39);
    cost.multiply += 5.9 * traffic;
    return cost;
}

/* Stores to lines of an odd length fill parts of sectors, and the shorter a tile's lines, the longer those wait for the
 * rest. */
static double store_waste(const struct search *s, const struct tiling *t, const struct tile_arguments *a) {
    if (!is_planar(s->task) || a->y.extent[WIDTH] % 2 == 0 || a->y.transposed) return 1;
    return t->lines > 1 ? 4.2 : 2.4;
}

static double tile_seconds(const struct search *s, const struct tiling *t, const struct tile_arguments *a,
                           int64_t shared_bytes) {
    const struct task *task = s->task;
    const double cores = task->device->info.cores, room = (double)lt_cu_tile_blocks(task, t, shared_bytes);
    const double blocks = fmin(room, a->jobs), sums = (double)y_elements(&task->form) * t->splits;
    /* Blocks that start beside a pass go wherever there is room, and so may share a core while others are free. */
    const double abreast = fmax(ceil(blocks / cores), s->feed != FEED_DIRECT && room > cores ? 1.3 : 1);
    const struct job_cost cost = job_cost(s, t, a, abreast, (double)shared_bytes);
    const double job = nearly_largest(a->split_stages * cost.multiply + cost.store, a->split_stages * cost.fill + 1820);
    const double all_jobs = ceil(a->jobs / blocks) * job + fmin(cost.fill, cost.multiply + cost.store);
    const double bytes =
        (double)task->shape.x_bytes + store_waste(s, t, a) * (t->splits > 1 ? 4 * sums : (double)task->shape.y_bytes);
    const double late_start = 2 * blocks > room || s->feed != FEED_DIRECT ? 1500 : 0;
    const double finish = finish_cycles(task, t->splits);
    const double cycles = LAUNCH_CYCLES + late_start + together(all_jobs, 1.17 * memory_cycles(task, bytes)) + finish;
    return (s->feed == FEED_DIRECT && task->form.channels < CELL ? 1.1 : 1) * cycles / CLOCK;
}

/* Returns whether the tiling fits. */
static bool consider(const struct search *s, const struct tiling *t, struct tile_arguments *a) {
    const int64_t shared_bytes = lt_cu_tile_lay_out(s->task, s->feed, t, a);
    if (!shared_bytes) return false;
    struct offer offer = {.seconds = tile_seconds(s, t, a, shared_bytes),
                          .scratch_bytes = partial_bytes(s->task, t->splits)};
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
    const bool decodes = s->feed == FEED_BLOCKS;
    const int64_t most = decodes ? UNIT_STEPS : min64(fold_steps, s->feed == FEED_PANELS ? MAX_PANEL_STEPS : MAX_TURNS);
    for (t.steps = decodes ? UNIT_STEPS : 1; t.steps <= most; t.steps++) {
        if (!decodes && t.steps != ceil_div(fold_steps, ceil_div(fold_steps, t.steps))) continue;
        if (!task_admits(s->task, &t, sizeof t)) continue;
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
    const bool flat = s->feed != FEED_DIRECT || s->task->form.axis[HEIGHT].out == 1;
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
            for (t.teams = 1; t.teams <= MAX_TEAMS; t.teams++)
                for (t.loaders = t.teams;
                     t.teams + t.loaders <= (feed == FEED_PANELS ? 2 * t.teams : MAX_TILE_THREADS / TEAM);
                     t.loaders += 2)
                    each_shape(&s, t);
    }
}
