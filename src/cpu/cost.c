#include "cpu/cost.h"

#include "base/arith.h"

#include <math.h>

#define CYCLES_PER_SECOND 3.5e9

double lt_cpu_seconds(const struct task *task, const struct team *team, double cycles) {
    (void)task;
    const double launch = team->threads > 1 ? 4000 + 1000 * log2((double)team->threads) : 0;
    const double turns = (double)ceil_div(team->items, team->threads);
    return (launch + turns * (cycles / (double)team->items + 300)) / CYCLES_PER_SECOND;
}

/* The part of a footprint that a cache does not keep. */
static double missing(double footprint, double capacity) { return fmin(fmax(footprint / capacity - 0.6, 0), 1); }

double lt_cpu_fetch_cycles(const struct task *task, const struct team *team, double bytes, double footprint) {
    const struct machine *machine = machine_of(task);
    const double l3_share = (double)min64(machine->l3_bytes, 32 * MIB) / sqrt((double)team->threads);
    return bytes * (missing(footprint, (double)machine->l1_bytes) / 64 +
                    missing(footprint, (double)machine->l2_bytes) / 32 + missing(footprint, l3_share) / 16);
}

double lt_cpu_tensor_cycles(const struct task *task, const struct team *team, double bytes, double run) {
    const double footprint = (double)(task->shape.x_bytes + task->shape.y_bytes) / (double)team->threads;
    return lt_cpu_fetch_cycles(task, team, bytes * (1 + 256 / run), footprint);
}

double lt_cpu_blocked_cycles(const struct task *task, int64_t runs, int64_t length, int64_t vectors, int64_t terms) {
    const int64_t most = min64(machine_of(task)->kernels->panel * PLANAR_ROWS / vectors, 12);
    const double tiles = (double)ceil_div(length, most), rows = (double)length / tiles, sums = rows * (double)vectors;
    const double step = fmax(fmax(sums, rows + (double)vectors + 2) / 2, 4);
    return 40 + (double)runs * tiles * ((double)terms * (step + sums / 128) + sums + 10);
}

double lt_cpu_amx_cycles(int64_t length, int64_t vectors, int64_t terms) {
    const double tiles = (double)(ceil_div(length, AMX_ROWS) * vectors);
    return 300 + tiles * (60 + (double)terms / 32 * 3 * 28);
}

double lt_cpu_overlapped(double arithmetic, double fetching) {
    return fmax(arithmetic, fetching) + 0.2 * fmin(arithmetic, fetching);
}

double lt_cpu_move_cycles(const struct task *task, enum lathe_type type, int64_t step, bool transposing) {
    const bool scalar = step > (type == LATHE_F32 ? 2 : 1);
    const double access = scalar                           ? 8 + (double)machine_of(task)->kernels->lanes
                          : type == LATHE_F32 && step == 1 ? 1.5
                                                           : 4;
    return access + (transposing ? 2 : 0);
}

double lt_cpu_load_cycles(const struct task *task, const struct team *team, const struct window *window, double blocks,
                          int64_t channels) {
    const struct form *form = &task->form;
    const int64_t lanes = machine_of(task)->kernels->lanes;
    const bool planar = form->x.channel != 1;
    const double rows = blocks * (double)window->strands * (double)window->rows, columns = (double)window->columns;
    const double move = lt_cpu_move_cycles(task, task->problem.x_type, planar ? form->axis[WIDTH].stride : 1, planar);
    return rows * (40 + move * (planar ? (double)round_up(window->columns, lanes) : columns)) +
           lt_cpu_tensor_cycles(task, team, rows * columns * 4 * (double)min64(channels, lanes),
                                4 * (planar ? columns : (double)channels));
}

double lt_cpu_store_cycles(const struct task *task, const struct team *team, const struct window *window,
                           double columns, int64_t filters) {
    const struct form *form = &task->form;
    const int64_t phases = form->axis[WIDTH].phases, pixels = window->width * phases;
    const bool planar = form->y.channel != 1;
    const double rows = columns / (double)phases * (double)window->height;
    const double vectors = (double)(planar ? round_up(pixels, machine_of(task)->kernels->lanes) : pixels);
    return rows * (30 + vectors * lt_cpu_move_cycles(task, task->problem.y_type, 1, planar)) +
           lt_cpu_tensor_cycles(task, team, (double)task->shape.y_bytes, 4.0 * (double)(planar ? pixels : filters));
}
