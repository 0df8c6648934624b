/* One filter for each channel, with channels across the lanes. Every load is aligned and every tap costs one of them,
 * which repays the transposing of planar tensors when the kernel is long. Channels-last tensors need none. */
#include "base/arith.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/solvers/lowerings.h"
#include "cpu/solvers/solvers.h"

#include <stdlib.h>

struct depthwise {
    struct job job;
    struct window window; /* stored as [block][strand][y][x][lane] */
    int64_t blocks;       /* vectors of channels in one item */
    int64_t strand_pitch, block_pitch, column_pitch;
    int64_t offsets_at, window_at, sums_at; /* in scratch */
};

/* As [block][phase][tap][lane]. */
static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    float *values = malloc(form->taps * sizeof *values), *to = lt_cpu_pack_bias(task, bias, packed);
    if (!values) return lt_out_of_memory();
    for (int64_t i = 0; i < (packing->bytes - lt_cpu_bias_bytes(task)) / (int64_t)sizeof *to; i++) to[i] = 0;
    for (int64_t group = 0; group < form->groups; group++)
        for (int64_t phase = 0; phase < form->phases; phase++) {
            float *column = to + (group / lanes * form->phases + phase) * form->taps * lanes;
            lt_form_row(form, task->problem.w_type, w, group, phase, values);
            for (int64_t tap = 0; tap < form->taps; tap++) column[tap * lanes + group % lanes] = values[tap];
        }
    free(values);
    return lt_ok();
}

static void run(const struct worker *worker, int64_t item) {
    const struct depthwise *d = worker->state;
    const struct form *form = &worker->task->form;
    const struct window *window = &d->window;
    const int64_t lanes = worker->kernels->lanes;
    struct place place = lt_cpu_place(form, window->height, window->width, item);
    const int64_t first = place.group * d->blocks;
    place.group = first * lanes;
    const int64_t channels = min64(d->blocks * lanes, form->groups - place.group), blocks = ceil_div(channels, lanes);
    int32_t *offset = (int32_t *)(worker->scratch + d->offsets_at);
    float *x = worker->scratch + d->window_at, *sums = worker->scratch + d->sums_at;
    if (worker->previous < 0) lt_cpu_list_taps(form, window, d->strand_pitch, window->columns * lanes, lanes, offset);
    lt_cpu_load_window(worker, window, &place, 0, channels, d->strand_pitch,
                       &(struct blocks){x, blocks, lanes, d->block_pitch, lanes});

    struct blocked_product product = {.offset = offset,
                                      .segments = form->taps,
                                      .runs = place.height,
                                      .length = place.width,
                                      .x_run_pitch = window->columns * lanes,
                                      .sum_run_pitch = window->width * lanes};
    for (int64_t column = 0; column < blocks * form->phases; column++) {
        product.x = x + column / form->phases * d->block_pitch;
        product.w = (const float *)worker->w + (first * form->phases + column) * form->taps * lanes;
        product.sums = sums + column * d->column_pitch;
        worker->kernels->multiply_depthwise(&product);
    }
    lt_cpu_store_columns(worker, &place, 0, blocks * form->phases, channels, sums, d->column_pitch,
                         product.sum_run_pitch);
}

static struct depthwise lay_out(const struct task *task, const int32_t *knob) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    struct depthwise d = {{{knob[KNOB_THREADS]}, run},
                          lt_cpu_window(form, knob[KNOB_HEIGHT], min64(knob[KNOB_WIDTH], form->axis[WIDTH].out), true),
                          knob[KNOB_FILTERS] / lanes};
    d.strand_pitch = lt_cpu_odd_pitch(saturating_mul(d.window.rows, d.window.columns * lanes));
    d.block_pitch = lt_cpu_odd_pitch(saturating_mul(d.window.strands, d.strand_pitch));
    d.column_pitch = lt_cpu_odd_pitch(d.window.height * d.window.width * lanes);
    struct team *team = &d.job.team;
    team->items = ceil_div(form->groups, d.blocks * lanes) * lt_cpu_tile_count(form, d.window.height, d.window.width);
    d.offsets_at = lt_cpu_reserve(team, form->taps);
    d.window_at = lt_cpu_reserve(team, d.blocks * d.block_pitch);
    d.sums_at = lt_cpu_reserve(team, saturating_mul(form->phases, d.blocks * d.column_pitch));
    return d;
}

static double cycles_of(const struct task *task, const struct depthwise *d) {
    const struct form *form = &task->form;
    const struct team *team = &d->job.team;
    const struct window *window = &d->window;
    const int64_t channels = d->blocks * machine_of(task)->kernels->lanes;
    const double blocks = (double)team->items * (double)d->blocks, own = 4.0 * (double)team->floats;
    const double sums = (double)form->phases * (double)window->height * (double)(window->width + 4);
    return blocks * sums * (1 + rates_of(task)->depthwise_tap * (double)form->taps) +
           lt_cpu_fetch_cycles(task, team, 2 * own * (double)team->items, own) +
           lt_cpu_load_cycles(task, team, window, blocks, channels) +
           lt_cpu_store_cycles(task, team, window, blocks * (double)form->phases, channels);
}

static const char *offer(const struct task *task, struct offers *offers) {
    enum { MOST_VECTORS = 4096 };
    const struct form *form = &task->form;
    if (form->channels != 1 || form->filters != 1) return "needs one channel and one filter in each group";
    if (objection_to_holes(task)) return objection_to_holes(task);
    const int64_t lanes = machine_of(task)->kernels->lanes;
    const int64_t floats = saturating_mul(round_up(form->groups, lanes), saturating_mul(form->phases, form->taps));
    struct offer offer = {.packing = {pack, lt_cpu_packed_bytes(task, floats)}};
    for (struct shape s = {0}; lt_cpu_next_shape(task, lanes, 1, MOST_VECTORS, &s);)
        for (int64_t channels = 0; (channels = lt_cpu_next_size(form->groups, lanes, channels));) {
            /* Planar channels are far apart, so nothing is gained by taking more than a vector of them. */
            if (channels > lanes && (form->x.channel != 1 || channels / lanes * s.height * s.width > MOST_VECTORS))
                break;
            set_shape(&offer, &s);
            offer.knob[KNOB_FILTERS] = (int32_t)channels;
            if (!task_admits(task, offer.knob, sizeof offer.knob)) continue;
            const struct depthwise d = lay_out(task, offer.knob);
            lt_cpu_offer(task, &d.job.team, cycles_of(task, &d), &offer, offers);
        }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    *(struct depthwise *)plan->state = lay_out(&plan->task, plan->offer.knob);
    return lt_ok();
}

const struct solver lt_cpu_depthwise = {.name = "depthwise",
                                        .families = FAMILY_DEPTHWISE | FAMILY_TRANSPOSED,
                                        .knobs = {"threads", "height", "width", "channels"},
                                        .state_bytes = sizeof(struct depthwise),
                                        .offer = offer,
                                        .prepare = prepare,
                                        .enqueue = lt_cpu_enqueue};
