/* The memory on which candidates are verified and timed. Every tensor lies between guard zones of NaNs, which show a
 * stray write, and spoil the result of a stray read. */
#ifndef LATHE_PLAN_RIG_H
#define LATHE_PLAN_RIG_H

#include "plan/judge.h"
#include "plan/solver.h"

struct guarded {
    struct lathe_buffer whole;
    uint8_t *host; /* a copy of `whole`, or on the CPU the thing itself */
    size_t start, size;
};

struct rig {
    struct lathe_stream *stream;
    struct guarded x, w, bias, residual, y, scratch, packed;
    struct inputs inputs; /* on the host */
    const struct lathe_plan *packed_for;
    struct judge judge; /* of the inputs, once lt_verify has opened it */
};

/* With room for the task with y=f32 too. Close it even if this fails. */
lathe_status lt_rig_open(struct rig *rig, const struct task *task, size_t scratch_bytes, size_t packed_bytes);
void lt_rig_close(struct rig *rig);

/* Makes new inputs. If `misaligned`, tensors start one element past a round address, as a caller's view may. */
lathe_status lt_rig_load(struct rig *rig, const struct task *task, enum pattern pattern, uint64_t seed,
                         bool misaligned);

/* Packs the weights for a plan, unless they are packed that way already, and gives the addresses to run it on. */
lathe_status lt_rig_bind(struct rig *rig, const struct lathe_plan *plan, struct operands *operands);

/* Runs a plan on poisoned y and scratch. Gives y on the host, and the name of a tensor whose guard it wrote, or NULL.
 */
lathe_status lt_rig_run(struct rig *rig, const struct lathe_plan *plan, const void **y, const char **overrun);

/* Its parts. Starting poisons and enqueues. */
lathe_status lt_rig_start(struct rig *rig, const struct lathe_plan *plan);
lathe_status lt_rig_poison(struct rig *rig, const struct lathe_plan *plan);
lathe_status lt_rig_fetch(struct rig *rig, const struct lathe_plan *plan, const void **y, const char **overrun);

#endif
