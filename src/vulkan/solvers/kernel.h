/* Handing a task to a shader. */
#ifndef LATHE_VULKAN_SOLVERS_KERNEL_H
#define LATHE_VULKAN_SOLVERS_KERNEL_H

#include "base/arith.h"
#include "plan/solver.h"
#include "vulkan/pipeline.h"
#include "vulkan/stream.h"

/* What a kernel walks in one image: positions, tiles or runs of them. */
struct grid {
    int64_t size[AXES];
};

static inline int64_t grid_volume(struct grid grid) { return grid.size[DEPTH] * grid.size[HEIGHT] * grid.size[WIDTH]; }

/* The positions, in blocks of height x width. */
struct grid lt_vk_grid(const struct form *form, int64_t height, int64_t width);

/* A compiled shader, and how many workgroups a run takes. */
struct kernel {
    VkPipeline pipeline;
    int64_t workgroups;
};

/* The constants that describe the problem; all others are zero. */
struct constants lt_vk_constants(const struct task *task);

/* Adds the batch and the lengths, for a configuration whose FIXED_KNOB is set. */
void lt_vk_fix_size(const struct form *form, struct constants *constants);

/* For one pass over the whole problem. */
struct arguments lt_vk_arguments(const struct task *task, const struct operands *operands, struct grid grid);

static inline const char *lt_vk_too_large(const struct task *task) { return lt_form_too_large(&task->form); }

/* The most threads of a workgroup. */
static inline int64_t max_threads(const struct gpu *gpu) {
    const VkPhysicalDeviceLimits *limits = &gpu->hardware.limits;
    return min64(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]);
}

/* For kernels in which a thread makes one element. Every device allows it. */
enum { SIMPLE_THREADS = 128 };

static inline lathe_status launch(struct lathe_stream *stream, const struct kernel *kernel,
                                  struct arguments arguments) {
    return lt_vk_dispatch(stream, kernel->pipeline, arguments, kernel->workgroups);
}

#endif
