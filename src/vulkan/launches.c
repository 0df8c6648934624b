#include "vulkan/launches.h"

#include "base/arith.h"
#include "plan/solver.h"
#include "vulkan/pipeline.h"
#include "vulkan/stream.h"

#include <math.h>

static size_t index_of(const struct launches *launches, VkPipeline pipeline) {
    size_t i = 0;
    while (i < launches->count && launches->of[i].kernel != (uint64_t)pipeline) i++;
    return i;
}

lathe_status lt_vk_count_launch(struct launches *launches, VkPipeline pipeline, int64_t workgroups) {
    const size_t i = index_of(launches, pipeline);
    if (i == COUNT_OF(launches->of)) return FAIL(LATHE_UNSUPPORTED, "it launches more than %zu kernels", i);
    if (i == launches->count) launches->of[launches->count++].kernel = (uint64_t)pipeline;
    launches->of[i].workgroups += workgroups;
    return lt_ok();
}

lathe_status lt_vk_trace(struct lathe_plan *plan) {
    struct launches *launches = &plan->launches;
    struct gpu_stream counter = {.base.device = plan->task.device, .trace = launches};
    TRY(plan->solver->enqueue(&counter.base, plan, &(struct operands){0}));
    /* The model knows nothing of what descriptors cost, and it is the slowest GPUs that need them. */
    launches->seconds = plan->offer.seconds * (gpu_has(gpu_of(plan->task.device), LATHE_FEATURE_ADDRESS) ? 1 : 4);
    for (size_t i = 0; i < launches->count; i++)
        launches->fingerprint += lt_vk_pipeline_identity(gpu_of(plan->task.device), launches->of[i].kernel);
    return lt_ok();
}

double lt_vk_workgroup_seconds(const struct launches *launches, VkPipeline pipeline) {
    if (!launches) return 0;
    const size_t i = index_of(launches, pipeline);
    /* A kernel that the trace did not meet is a twin of one that it did, for other alignments. */
    return launches->seconds / (double)max64(launches->of[i < launches->count ? i : 0].workgroups, 1);
}

int64_t lt_vk_dispatch_size(const struct gpu *gpu, int64_t count, double workgroup_seconds) {
    const double in_time = SUBMIT_SECONDS / fmax(workgroup_seconds, SUBMIT_SECONDS / UINT32_MAX);
    /* Fewer workgroups than cores would take no less time. */
    const int64_t most =
        min64(max64((int64_t)in_time, gpu->base.info.cores), gpu->hardware.limits.maxComputeWorkGroupCount[0]);
    return count > most ? ceil_div(count, ceil_div(count, most)) : most;
}
