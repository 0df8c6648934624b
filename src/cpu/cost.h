/* The cost model, in cycles of one core. It ranks configurations; it does not promise times. */
#ifndef LATHE_CPU_COST_H
#define LATHE_CPU_COST_H

#include "cpu/window.h"

static inline const struct rates *rates_of(const struct task *task) { return machine_of(task)->rates; }

/* The time of a run whose items add up to `cycles`, with the launch and the idle end of an uneven split. */
double lt_cpu_seconds(const struct task *task, const struct team *team, double cycles);

/* How many of the items that are split from `tiles` find their thread without the tile's window. */
double lt_cpu_first_visits(const struct team *team, double tiles, double items);

/* Bringing `bytes` into the first cache, when a thread goes through `footprint` bytes between two uses of them. */
double lt_cpu_fetch_cycles(const struct task *task, const struct team *team, double bytes, double footprint);

/* Reading x or writing y: `bytes` in all, in separate runs of `run` bytes. */
double lt_cpu_tensor_cycles(const struct task *task, const struct team *team, double bytes, double run);

/* The length of such runs in a planar tensor, for rows of `pixels`: the rows of a tile of the full width are one run.
 */
double lt_cpu_run_bytes(const struct task *task, const struct window *window, int64_t pixels);

/* One tile of registers that takes `loads` for each term. */
double lt_cpu_tile_cycles(const struct task *task, double rows, double vectors, double loads, double terms);

/* One multiply_blocked, with its operands in the first cache. */
double lt_cpu_blocked_cycles(const struct task *task, int64_t runs, int64_t length, int64_t vectors, int64_t terms,
                             bool strided);

/* The same on AMX. */
double lt_cpu_amx_cycles(const struct task *task, int64_t length, int64_t vectors, int64_t terms);

/* Arithmetic and the fetching that goes on beside it. */
double lt_cpu_overlapped(const struct task *task, double arithmetic, double fetching);

/* Moving one vector between a tensor and scratch. */
double lt_cpu_move_cycles(const struct task *task, int64_t step, bool transposing);

/* Loading that many blocks of a window, `channels` at a time; storing that many columns, `filters` at a time. */
double lt_cpu_load_cycles(const struct task *task, const struct team *team, const struct window *window, double blocks,
                          int64_t channels);
double lt_cpu_store_cycles(const struct task *task, const struct team *team, const struct window *window,
                           double columns, int64_t filters);

#endif
