#include "cpu/cost.h"

#include "base/arith.h"

#include <math.h>

/* Fitted to the times of some thousands of configurations, on AMD Zen 5 and on a 16-core Intel Xeon with AMX. */
const struct rates lt_cpu_cluster_rates = {
    .hertz = 4.4e9,
    .launch = 4000,
    .launch_per_thread = 500,
    .item = 150,
    .straggling = 0.1,
    .from_l2 = 0.0051,
    .from_l3 = 0.011,
    .from_memory = 0.069,
    .l3_bytes = 2.4e7,
    .exposed = 0.43,
    .run_bytes = 490,
    .writing = 0.44,
    .move = 1.5,
    .transpose = 1.4,
    .row = 16,
    .tile = 6.4,
    .transform = 2.1,
    .straddle = 0.76,
    .depthwise_tap = 0.33,
    .pair_product = 1,
    .amx_step = 28,
    .amx_tile = 40,
};
const struct rates lt_cpu_mesh_rates = {
    .hertz = 2.7e9,
    .launch = 8500,
    .launch_per_thread = 670,
    .item = 240,
    .straggling = 0.29,
    .from_l2 = 0.027,
    .from_l3 = 0.044,
    .from_memory = 0.029,
    .l3_bytes = 3.3e7,
    .exposed = 0.5,
    .run_bytes = 730,
    .writing = 0.72,
    .move = 1.7,
    .transpose = 1.4,
    .row = 32,
    .tile = 22,
    .transform = 3.8,
    .straddle = 0.6,
    .depthwise_tap = 0.65,
    .pair_product = 3, /* not fitted: it leaves this solver to tuning */
    .amx_step = 28,
    .amx_tile = 34,
};

double lt_cpu_seconds(const struct task *task, const struct team *team, double cycles) {
    const struct rates *rates = rates_of(task);
    const double item = cycles / (double)team->items + rates->item,
                 turns = (double)ceil_div(team->items, team->threads);
    if (team->threads == 1) return turns * item / rates->hertz;
    return (rates->launch + rates->launch_per_thread * (double)machine_of(task)->threads +
            (turns + rates->straggling) * item) /
           rates->hertz;
}

double lt_cpu_first_visits(const struct team *team, double tiles, double items) {
    return fmin(items, tiles + (double)team->threads - 1);
}

/* The part of a footprint that a cache does not keep. */
static double missing(double footprint, double capacity) { return fmin(fmax(footprint / capacity - 0.6, 0), 1); }

double lt_cpu_fetch_cycles(const struct task *task, const struct team *team, double bytes, double footprint) {
    const struct machine *machine = machine_of(task);
    const struct rates *rates = machine->rates;
    const double l3_share = fmin((double)machine->l3_bytes, rates->l3_bytes) / sqrt((double)team->threads);
    return bytes * (missing(footprint, (double)machine->l1_bytes) * rates->from_l2 +
                    missing(footprint, (double)machine->l2_bytes) * rates->from_l3 +
                    missing(footprint, l3_share) * rates->from_memory);
}

double lt_cpu_tensor_cycles(const struct task *task, const struct team *team, double bytes, double run) {
    const double footprint = (double)(task->shape.x_bytes + task->shape.y_bytes) / (double)team->threads;
    return lt_cpu_fetch_cycles(task, team, bytes * (1 + rates_of(task)->run_bytes / run), footprint);
}

double lt_cpu_tile_cycles(const struct task *task, double rows, double vectors, double loads, double terms) {
    /* Two multiply-adds and two loads issue in a cycle, and a sum is ready again after four. */
    return terms * fmax(fmax(rows * vectors, loads) / 2, 4) + rows * vectors + rates_of(task)->tile;
}

double lt_cpu_blocked_cycles(const struct task *task, int64_t runs, int64_t length, int64_t vectors, int64_t terms,
                             bool strided) {
    const int64_t most = blocked_rows(vectors, machine_of(task)->kernels->panel, strided);
    const double tiles = (double)ceil_div(length, most), rows = (double)length / tiles;
    return rates_of(task)->row +
           (double)runs * tiles *
               lt_cpu_tile_cycles(task, rows, (double)vectors, rows + (double)vectors + 2, (double)terms);
}

double lt_cpu_amx_cycles(const struct task *task, int64_t length, int64_t vectors, int64_t terms) {
    const struct rates *rates = rates_of(task);
    const double tiles = (double)(ceil_div(length, AMX_ROWS) * vectors);
    return rates->item + tiles * (rates->amx_tile + (double)terms / 32 * 3 * rates->amx_step);
}

double lt_cpu_overlapped(const struct task *task, double arithmetic, double fetching) {
    return fmax(arithmetic, fetching) + rates_of(task)->exposed * fmin(arithmetic, fetching);
}

double lt_cpu_move_cycles(const struct task *task, int64_t step, bool transposing) {
    const bool scalar = step > 1 && step != 2 && step != 4;
    const struct rates *rates = rates_of(task);
    const double access = scalar ? 8 + (double)machine_of(task)->kernels->lanes : rates->move * (double)step;
    return access + (transposing ? rates->transpose : 0);
}

double lt_cpu_run_bytes(const struct task *task, const struct window *window, int64_t pixels) {
    return 4.0 * (double)pixels * (double)(window->width >= task->form.axis[WIDTH].out ? window->height : 1);
}

double lt_cpu_load_cycles(const struct task *task, const struct team *team, const struct window *window, double blocks,
                          int64_t channels) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    const bool planar = form->x.channel != 1;
    const double rows = blocks * (double)window->strands * (double)window->rows, columns = (double)window->columns;
    const double move = lt_cpu_move_cycles(task, planar ? form->axis[WIDTH].stride : 1, planar);
    return rows * (rates_of(task)->row + move * (planar ? (double)round_up(window->columns, lanes) : columns)) +
           lt_cpu_tensor_cycles(task, team, rows * columns * 4 * (double)min64(channels, lanes),
                                planar ? lt_cpu_run_bytes(task, window, window->columns) : 4.0 * (double)channels);
}

double lt_cpu_store_cycles(const struct task *task, const struct team *team, const struct window *window,
                           double columns, int64_t filters) {
    const struct form *form = &task->form;
    const int64_t phases = form->axis[WIDTH].phases, pixels = window->width * phases;
    const bool planar = form->y.channel != 1;
    const double rows = columns / (double)phases * (double)window->height;
    const double vectors = (double)(planar ? round_up(pixels, machine_of(task)->kernels->lanes) : pixels);
    return rows * (rates_of(task)->row + vectors * lt_cpu_move_cycles(task, 1, planar)) +
           lt_cpu_tensor_cycles(task, team, rates_of(task)->writing * (double)task->shape.y_bytes,
                                planar ? lt_cpu_run_bytes(task, window, pixels) : 4.0 * (double)filters);
}
