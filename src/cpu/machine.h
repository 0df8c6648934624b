/* What the solvers know of the processor: its kernels, caches and threads. */
#ifndef LATHE_CPU_MACHINE_H
#define LATHE_CPU_MACHINE_H

#include "cpu/kernels/kernels.h"
#include "plan/solver.h"

/* What the cost model takes from the design of the processor: cycles, unless it says otherwise. */
struct rates {
    double hertz;
    double launch, launch_per_thread, item;
    double straggling;                         /* the part of an item by which the slowest thread ends late */
    double from_l2, from_l3, from_memory;      /* for each byte, on top of the level before */
    double l3_bytes;                           /* what one thread can count on */
    double exposed;                            /* the part of prefetched traffic that arithmetic does not hide */
    double run_bytes;                          /* what it costs to start on a new stretch of a tensor */
    double writing;                            /* bytes of y, in bytes of x */
    double move, transpose, row;               /* of a vector; of a row of them */
    double tile;                               /* entering and leaving a tile of registers */
    double transform, straddle, depthwise_tap; /* for each vector */
    double pair_product;                       /* in multiply-adds of f32 */
    double amx_step, amx_tile;
};

/* For cores with a fast last cache of their own cluster, and for those on a mesh with a large, slow one. */
extern const struct rates lt_cpu_cluster_rates, lt_cpu_mesh_rates;

struct machine {
    struct lathe_device device;
    const struct kernels *kernels;
    multiply_rows_kernel *multiply_quantised;
    const struct pair_kernels *pairs; /* or NULL */
    const struct amx_kernels *amx;    /* or NULL */
    const struct rates *rates;
    int64_t threads;
    int64_t l1_bytes, l2_bytes; /* of one core */
    int64_t l3_bytes;           /* shared */
};

/* Fills in all but the device's back end and solvers. */
void lt_cpu_describe(const struct lathe_device_options *options, struct machine *machine);

lathe_status lt_cpu_probe(struct lathe_device *device, struct lathe_ceilings *ceilings);

/* Bytes a second, when every thread reads its share as 1, 2 or up to MOST_READ_STREAMS interleaved streams. */
enum { MOST_READ_STREAMS = 4 };
double lt_cpu_read_rate(const struct machine *machine, const void *data, int64_t bytes, int64_t streams);

static inline const struct machine *machine_of(const struct task *task) { return (const struct machine *)task->device; }

#endif
