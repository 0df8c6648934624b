/* What a plan launches, found by enqueueing it on a stream that only counts. That names the code which a verdict is
 * about, and tells a stream how to cut a long run into short submits, with no help from the solvers. */
#ifndef LATHE_VULKAN_LAUNCHES_H
#define LATHE_VULKAN_LAUNCHES_H

#include "vulkan/gpu.h"

/* Drivers reset a GPU that one submit holds for two seconds. This leaves room for a device that is a hundred times as
 * slow as the cost model thinks. */
#define SUBMIT_SECONDS 0.02

/* The entry of struct backend. */
lathe_status lt_vk_trace(struct lathe_plan *plan);

lathe_status lt_vk_count_launch(struct launches *launches, VkPipeline pipeline, int64_t workgroups);

/* At most this long, since each kernel of a run is taken to be all of its cost. 0 if `launches` is NULL. */
double lt_vk_workgroup_seconds(const struct launches *launches, VkPipeline pipeline);

/* How many of `count` workgroups one dispatch may have. */
int64_t lt_vk_dispatch_size(const struct gpu *gpu, int64_t count, double workgroup_seconds);

#endif
