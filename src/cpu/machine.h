/* What the solvers know of the processor: its kernels, caches and threads. */
#ifndef LATHE_CPU_MACHINE_H
#define LATHE_CPU_MACHINE_H

#include "cpu/kernels/kernels.h"
#include "plan/solver.h"

struct machine {
    struct lathe_device device;
    const struct kernels *kernels;
    multiply_rows_kernel *multiply_quantised;
    const struct amx_kernels *amx; /* or NULL */
    int64_t threads;
    int64_t l1_bytes, l2_bytes; /* of one core */
    int64_t l3_bytes;           /* shared */
};

/* Fills in all but the device's back end and solvers. */
void lt_cpu_describe(const struct lathe_device_options *options, struct machine *machine);

lathe_status lt_cpu_probe(struct lathe_device *device, struct lathe_ceilings *ceilings);

static inline const struct machine *machine_of(const struct task *task) { return (const struct machine *)task->device; }

#endif
