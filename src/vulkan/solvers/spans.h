/* The host's side of spans.glsl: quantised weights on matrix cores. */
#ifndef LATHE_VULKAN_SOLVERS_SPANS_H
#define LATHE_VULKAN_SOLVERS_SPANS_H

#include "vulkan/solvers/lane_roles.h"
#include "vulkan/solvers/tiling.h"

struct spans {
    struct fragments fragments;
    struct lane_roles roles;
    int64_t count, steps; /* of a row; of one span */
    struct packing packing;
};

/* Returns why the task cannot run this way, or NULL. */
const char *lt_vk_spans(const struct task *task, struct spans *spans);

void lt_vk_span_constants(const struct task *task, const struct spans *spans, struct constants *constants);

static inline int64_t team_spans(const struct spans *spans, const struct tiling *t) {
    return ceil_div(spans->count, (int64_t)t->teams_k * t->splits);
}

/* Adds the work of loading, decoding and multiplying `count` spans in each team. */
void lt_vk_span_work(const struct task *task, const struct spans *spans, const struct tiling *tiling, double count,
                     struct work *work);

#endif
