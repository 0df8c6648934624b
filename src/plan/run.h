/* Binding a caller's buffers to a plan, for one run or for a sequence. */
#ifndef LATHE_PLAN_RUN_H
#define LATHE_PLAN_RUN_H

#include "plan/solver.h"

struct bound_step {
    const struct lathe_plan *plan;
    struct operands operands;
};

/* Validates the arguments. */
lathe_status lt_bind(const struct lathe_device *device, const struct lathe_plan *plan, const struct lathe_args *args,
                     struct bound_step *step);

/* Whether one writes memory that the other reads or writes. */
bool lt_steps_conflict(const struct bound_step *a, const struct bound_step *b);

/* As lathe_sequence_create. It takes over `steps`, which came from malloc, even if it fails. */
lathe_status lt_sequence_adopt(struct lathe_device *device, struct bound_step *steps, size_t count,
                               struct lathe_sequence **sequence);

/* Runs the sequence, waits, and gives the time that the device spent on it. */
lathe_status lt_sequence_device_time(struct lathe_stream *stream, struct lathe_sequence *sequence, double *seconds);

#endif
