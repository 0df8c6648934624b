#include "vulkan/stream.h"

#include "base/arith.h"
#include "base/clock.h"
#include "vulkan/bindings.h"
#include "vulkan/launches.h"

#include <sched.h>
#include <stdlib.h>

/* Enough to spread the cost of a submit, and few enough that the device starts while the host is still recording. */
enum { DISPATCHES_PER_SUBMIT = 128 };

static const double POLL_SECONDS = 4e-3;

static const VkPipelineStageFlags ALL_STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
static const VkAccessFlags SHADER_ACCESS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
static const VkAccessFlags TRANSFER_ACCESS = VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

static struct gpu *gpu_under(const struct gpu_stream *stream) { return gpu_of(stream->base.device); }
static VkCommandBuffer commands_of(const struct gpu_stream *stream) {
    return stream->submits[stream->current].commands;
}

static lathe_status allocate_commands(const struct gpu_stream *stream, VkCommandBuffer *commands) {
    const struct gpu *gpu = gpu_under(stream);
    const VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandPool = stream->pool, .commandBufferCount = 1};
    return VK(&gpu->vk, AllocateCommandBuffers, gpu->device, &info, commands);
}

static lathe_status set_up(struct gpu_stream *stream) {
    const struct gpu *gpu = gpu_under(stream);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = gpu->hardware.queue_family};
    TRY(VK(&gpu->vk, CreateCommandPool, gpu->device, &pool, NULL, &stream->pool));
    if (stream->is_recording) return allocate_commands(stream, &stream->submits[0].commands);
    const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (struct submit *submit = stream->submits; submit < stream->submits + SUBMITS; submit++) {
        TRY(allocate_commands(stream, &submit->commands));
        TRY(VK(&gpu->vk, CreateFence, gpu->device, &fence, NULL, &submit->done));
    }
    return lt_ok();
}

static lathe_status begin(struct gpu_stream *stream) {
    if (stream->open) return lt_ok();
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = stream->is_recording ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                                         : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    TRY(VK(&gpu_under(stream)->vk, BeginCommandBuffer, commands_of(stream), &info));
    stream->open = true;
    stream->dispatches = 0;
    stream->seconds = 0;
    stream->bound = VK_NULL_HANDLE;
    return lt_ok();
}

static void order(const struct gpu_stream *stream, VkPipelineStageFlags before, VkAccessFlags written,
                  VkPipelineStageFlags after, VkAccessFlags used) {
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = written, .dstAccessMask = used};
    gpu_under(stream)->vk.CmdPipelineBarrier(commands_of(stream), before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void order_kernels(struct gpu_stream *stream) {
    order(stream, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, SHADER_ACCESS);
    stream->barrier_wanted = false;
}

static lathe_status start_recording(struct gpu_stream *recording) {
    const struct gpu *gpu = gpu_under(recording);
    TRY(begin(recording));
    order_kernels(recording);
    if (!gpu->hardware.timestamp_bits) return lt_ok();
    const VkQueryPoolCreateInfo stamps = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                          .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2};
    TRY(VK(&gpu->vk, CreateQueryPool, gpu->device, &stamps, NULL, &recording->stamps));
    gpu->vk.CmdResetQueryPool(commands_of(recording), recording->stamps, 0, 2);
    gpu->vk.CmdWriteTimestamp(commands_of(recording), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, recording->stamps, 0);
    return lt_ok();
}

static lathe_status create(struct lathe_device *device, bool is_recording, struct lathe_stream **created) {
    struct gpu_stream *stream = malloc(sizeof *stream);
    if (!stream) return lt_out_of_memory();
    *stream = (struct gpu_stream){.base.device = device, .is_recording = is_recording};
    lathe_status status = set_up(stream);
    if (!status.code && is_recording) status = start_recording(stream);
    if (status.code)
        lt_vk_stream_destroy(&stream->base);
    else
        *created = &stream->base;
    return status;
}

lathe_status lt_vk_stream_create(struct lathe_device *device, struct lathe_stream **stream) {
    return create(device, false, stream);
}

lathe_status lt_vk_record(struct lathe_device *device, struct lathe_stream **recording) {
    return create(device, true, recording);
}

void lt_vk_stream_destroy(struct lathe_stream *base) {
    struct gpu_stream *stream = gpu_stream_of(base);
    const struct gpu *gpu = gpu_under(stream);
    for (struct submit *submit = stream->submits; submit < stream->submits + SUBMITS; submit++) {
        gpu->vk.DestroyFence(gpu->device, submit->done, NULL);
        lt_vk_allocation_free(gpu, &submit->staging);
        lt_vk_sets_destroy(gpu, submit->sets);
    }
    gpu->vk.DestroyCommandPool(gpu->device, stream->pool, NULL);
    gpu->vk.DestroyQueryPool(gpu->device, stream->stamps, NULL);
    free(stream->earlier);
    free(stream);
}

static lathe_status retire(const struct gpu *gpu, struct submit *submit) {
    if (!submit->in_flight) return lt_ok();
    TRY(VK(&gpu->vk, WaitForFences, gpu->device, 1, &submit->done, true, UINT64_MAX));
    TRY(VK(&gpu->vk, ResetFences, gpu->device, 1, &submit->done));
    submit->in_flight = false;
    lt_vk_sets_reuse(submit->sets);
    return lt_ok();
}

static lathe_status send(struct gpu_stream *stream, VkCommandBuffer commands) {
    struct gpu *gpu = gpu_under(stream);
    struct submit *submit = &stream->submits[stream->current];
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    pthread_mutex_lock(&gpu->queue_lock);
    const lathe_status status = VK(&gpu->vk, QueueSubmit, gpu->queue, 1, &info, submit->done);
    pthread_mutex_unlock(&gpu->queue_lock);
    TRY(status);
    submit->in_flight = true;
    stream->current = (stream->current + 1) % SUBMITS;
    return retire(gpu, &stream->submits[stream->current]);
}

lathe_status lt_vk_flush(struct gpu_stream *stream) {
    if (!stream->open) return lt_ok();
    stream->open = false;
    TRY(VK(&gpu_under(stream)->vk, EndCommandBuffer, commands_of(stream)));
    return send(stream, commands_of(stream));
}

/* A thread that sleeps in the driver wakes 0.1 to 0.2 ms late, which is a fifth of a small model's decode step. */
static lathe_status poll_briefly(const struct gpu *gpu, const struct submit *submit) {
    const double until = lt_now() + POLL_SECONDS;
    VkResult result = submit->in_flight ? VK_TIMEOUT : VK_SUCCESS;
    while (result == VK_TIMEOUT && lt_now() < until) {
        result = gpu->vk.WaitForFences(gpu->device, 1, &submit->done, true, 0);
        sched_yield();
    }
    return result == VK_TIMEOUT ? lt_ok() : vk_status(result, "WaitForFences");
}

lathe_status lt_vk_wait(struct lathe_stream *base) {
    struct gpu_stream *stream = gpu_stream_of(base);
    /* Whatever fails, the caller is about to free what earlier submits use. */
    lathe_status status = lt_vk_flush(stream);
    if (!status.code && !base->device->info.software)
        status = poll_briefly(gpu_under(stream), &stream->submits[(stream->current + SUBMITS - 1) % SUBMITS]);
    for (int i = 0; i < SUBMITS; i++) {
        const lathe_status retired = retire(gpu_under(stream), &stream->submits[i]);
        if (!status.code) status = retired;
    }
    return status;
}

void lt_vk_barrier(struct lathe_stream *stream) { gpu_stream_of(stream)->barrier_wanted = true; }

/* Ends the current submit, or in a recording the part that will be one. */
static lathe_status cut(struct gpu_stream *stream) {
    if (!stream->is_recording) return lt_vk_flush(stream);
    if (!stream->pool) return lt_ok(); /* a caller's own command buffer, which only the caller can end */
    VkCommandBuffer *earlier = realloc(stream->earlier, (stream->earlier_count + 1) * sizeof(VkCommandBuffer));
    if (!earlier) return lt_out_of_memory();
    stream->earlier = earlier;
    earlier[stream->earlier_count++] = commands_of(stream);
    stream->open = false;
    TRY(VK(&gpu_under(stream)->vk, EndCommandBuffer, commands_of(stream)));
    return allocate_commands(stream, &stream->submits[0].commands);
}

lathe_status lt_vk_dispatch(struct lathe_stream *base, VkPipeline pipeline, struct arguments arguments, int64_t count) {
    struct gpu_stream *stream = gpu_stream_of(base);
    const struct gpu *gpu = gpu_under(stream);
    if (stream->trace) return lt_vk_count_launch(stream->trace, pipeline, count);
    const double each = lt_vk_workgroup_seconds(base->launches, pipeline);
    const int64_t most = lt_vk_dispatch_size(gpu, count, each);
    for (int64_t first = 0; first < count; first += most) {
        const double seconds = each * (double)min64(most, count - first);
        if (stream->open && stream->seconds > 0 && stream->seconds + seconds > SUBMIT_SECONDS) TRY(cut(stream));
        TRY(begin(stream));
        stream->seconds += seconds;
        VkCommandBuffer commands = commands_of(stream);
        if (stream->barrier_wanted) order_kernels(stream);
        if (stream->bound != pipeline) gpu->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
        stream->bound = pipeline;
        arguments.first_workgroup = (uint32_t)first;
        if (gpu->bindings)
            TRY(lt_vk_bind_arguments(gpu, commands, &arguments, &stream->submits[stream->current].sets));
        else
            gpu->vk.CmdPushConstants(commands, gpu->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof arguments,
                                     &arguments);
        gpu->vk.CmdDispatch(commands, (uint32_t)min64(most, count - first), 1, 1);
        if (++stream->dispatches >= DISPATCHES_PER_SUBMIT && !stream->is_recording) TRY(lt_vk_flush(stream));
    }
    return lt_ok();
}

lathe_status lt_vk_transfer_begin(struct gpu_stream *stream, VkCommandBuffer *commands) {
    TRY(begin(stream));
    order(stream, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT,
          TRANSFER_ACCESS);
    *commands = commands_of(stream);
    return lt_ok();
}

void lt_vk_transfer_end(struct gpu_stream *stream) {
    order(stream, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT, ALL_STAGES | VK_PIPELINE_STAGE_HOST_BIT,
          SHADER_ACCESS | TRANSFER_ACCESS | VK_ACCESS_HOST_READ_BIT);
}

lathe_status lt_vk_seal(struct lathe_stream *base) {
    const struct gpu_stream *recording = gpu_stream_of(base);
    const struct vulkan *vk = &gpu_under(recording)->vk;
    if (recording->stamps)
        vk->CmdWriteTimestamp(commands_of(recording), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, recording->stamps, 1);
    return VK(vk, EndCommandBuffer, commands_of(recording));
}

lathe_status lt_vk_replay(struct lathe_stream *stream, struct lathe_stream *recording) {
    TRY(lt_vk_flush(gpu_stream_of(stream)));
    gpu_stream_of(recording)->replayed_at = lt_now();
    for (size_t i = 0; i < gpu_stream_of(recording)->earlier_count; i++)
        TRY(send(gpu_stream_of(stream), gpu_stream_of(recording)->earlier[i]));
    return send(gpu_stream_of(stream), commands_of(gpu_stream_of(recording)));
}

lathe_status lt_vk_elapsed(struct lathe_stream *base, double *seconds) {
    const struct gpu_stream *recording = gpu_stream_of(base);
    const struct gpu *gpu = gpu_under(recording);
    *seconds = lt_now() - recording->replayed_at;
    if (!recording->stamps) return lt_ok();
    uint64_t ticks[2];
    TRY(VK(&gpu->vk, GetQueryPoolResults, gpu->device, recording->stamps, 0, 2, sizeof ticks, ticks, sizeof *ticks,
           VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
    const uint64_t valid = UINT64_MAX >> (64 - gpu->hardware.timestamp_bits);
    *seconds = (double)((ticks[1] - ticks[0]) & valid) * gpu->hardware.limits.timestampPeriod * 1e-9;
    return lt_ok();
}
