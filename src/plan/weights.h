#ifndef LATHE_PLAN_WEIGHTS_H
#define LATHE_PLAN_WEIGHTS_H

#include "plan/solver.h"

struct lathe_weights {
    struct lathe_problem problem;
    struct packing packing;
    struct lathe_buffer buffer;
};

bool lt_packing_equal(const struct packing *a, const struct packing *b);

/* Equal for equal packings, in any process. */
uint64_t lt_weights_layout_hash(const struct lathe_weights *weights);

/* Packs for the plan into the start of `to`. */
lathe_status lt_pack_into(struct lathe_stream *stream, const struct lathe_plan *plan, const void *w, const float *bias,
                          const struct lathe_buffer *to);

/* Refuses host memory that is not exactly one tensor. */
lathe_status lt_check_bytes(const char *name, struct lathe_bytes bytes, size_t expected);

#endif
