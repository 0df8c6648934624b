/* Listing, opening and closing devices. Each has an instance of its own, as the library keeps no globals. */
#include "vulkan/backend.h"

#include "base/arith.h"
#include "vulkan/adopt.h"
#include "vulkan/bindings.h"
#include "vulkan/launches.h"
#include "vulkan/pipeline.h"
#include "vulkan/probe.h"
#include "vulkan/solvers/table.h"
#include "vulkan/stream.h"

#include <stdlib.h>

enum { MAX_DEVICES = 64 };

struct physical_devices {
    VkPhysicalDevice all[MAX_DEVICES];
    uint32_t count;
};

static lathe_status enumerate(struct vulkan *vk, struct physical_devices *devices) {
    TRY(lt_vk_load(vk));
    devices->count = MAX_DEVICES;
    return VK(vk, EnumeratePhysicalDevices, vk->instance, &devices->count, devices->all);
}

static lathe_status list(struct lathe_device_info *infos, size_t capacity, size_t *count) {
    struct vulkan vk;
    struct physical_devices devices;
    lathe_status status = enumerate(&vk, &devices);
    *count = 0;
    for (uint32_t i = 0; !status.code && i < devices.count; i++) {
        struct hardware hardware;
        status = lt_vk_describe(&vk, devices.all[i], i, 0, &hardware);
        if (status.code || hardware.lacks) continue;
        if (*count < capacity) infos[*count] = hardware.info;
        ++*count;
    }
    lt_vk_unload(&vk);
    return status.code == LATHE_UNSUPPORTED ? lt_ok() : status;
}

static int rank_of(const struct hardware *hardware) {
    if (hardware->lacks) return 0;
    return hardware->type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 3 : hardware->info.software ? 1 : 2;
}

static lathe_status pick(struct gpu *gpu, int index, uint32_t without) {
    struct physical_devices devices;
    TRY(enumerate(&gpu->vk, &devices));
    if (max64(index, 0) >= devices.count)
        return FAIL(index < 0 ? LATHE_UNSUPPORTED : LATHE_BAD_ARGUMENT, "device=vulkan:%d: there are %u Vulkan devices",
                    (int)max64(index, 0), devices.count);
    for (uint32_t i = 0; i < devices.count; i++) {
        if (index >= 0 && i != (uint32_t)index) continue;
        struct hardware hardware;
        TRY(lt_vk_describe(&gpu->vk, devices.all[i], i, without, &hardware));
        if (!gpu->hardware.physical || rank_of(&hardware) > rank_of(&gpu->hardware)) gpu->hardware = hardware;
    }
    const struct hardware *chosen = &gpu->hardware;
    if (chosen->lacks)
        return FAIL(LATHE_UNSUPPORTED, "%s (%s) lacks %s", chosen->info.name, chosen->info.description, chosen->lacks);
    return lt_ok();
}

static lathe_status start(struct gpu *gpu, int index, const struct lathe_vulkan_context *context, uint32_t without) {
    gpu->adopted = context;
    TRY(context ? lt_vk_describe_adopted(gpu, context, without) : pick(gpu, index, without));
    gpu->base.info = gpu->hardware.info;
    /* Vulkan does not tell. Large cards have up to a MiB for each core, and none has much over 100. */
    gpu->base.cache_bytes = clamp64(gpu->base.info.cores, 32, 96) * MIB;
    VkDevice device = context ? context->device : VK_NULL_HANDLE;
    if (!context) TRY(lt_vk_create_device(&gpu->vk, &gpu->hardware, &device));
    gpu->device = device;
    lt_vk_load_device(&gpu->vk, device);
    gpu->vk.GetDeviceQueue(device, gpu->hardware.queue_family, context ? context->queue_index : 0, &gpu->queue);
    const VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(struct arguments)};
    VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &arguments};
    if (!gpu_has(gpu, LATHE_FEATURE_ADDRESS)) TRY(lt_vk_bindings_open(gpu, &layout));
    TRY(VK(&gpu->vk, CreatePipelineLayout, device, &layout, NULL, &gpu->layout));
    return gpu_has(gpu, LATHE_FEATURE_COOPMAT) ? lt_vk_learn_lane_order(gpu) : lt_ok();
}

static void close_gpu(struct lathe_device *device) {
    struct gpu *gpu = gpu_of(device);
    if (gpu->device) {
        lt_vk_pipelines_destroy(gpu);
        gpu->vk.DestroyPipelineLayout(gpu->device, gpu->layout, NULL);
        lt_vk_bindings_close(gpu);
        if (!gpu->adopted) gpu->vk.DestroyDevice(gpu->device, NULL);
    }
    if (!gpu->adopted) lt_vk_unload(&gpu->vk);
    pthread_mutex_destroy(&gpu->queue_lock);
    pthread_mutex_destroy(&gpu->pipelines_lock);
    free(gpu);
}

lathe_status lt_vk_open(int index, const struct lathe_vulkan_context *context, uint32_t without,
                        struct lathe_device **device) {
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return lt_out_of_memory();
    gpu->base.backend = &lt_vulkan_backend;
    gpu->base.solvers = lt_vk_solvers;
    pthread_mutex_init(&gpu->queue_lock, NULL);
    pthread_mutex_init(&gpu->pipelines_lock, NULL);
    const lathe_status status = start(gpu, index, context, without);
    if (status.code)
        close_gpu(&gpu->base);
    else
        *device = &gpu->base;
    return status;
}

static lathe_status open_gpu(int index, const struct lathe_device_options *options, struct lathe_device **device) {
    return lt_vk_open(index, NULL, options->without, device);
}

const struct backend lt_vulkan_backend = {
    .name = "vulkan",
    .list = list,
    .open = open_gpu,
    .close = close_gpu,
    .probe = lt_vk_probe,
    .allocate = lt_vk_allocate,
    .release = lt_vk_release,
    .stream_create = lt_vk_stream_create,
    .stream_destroy = lt_vk_stream_destroy,
    .wait = lt_vk_wait,
    .write = lt_vk_write,
    .read = lt_vk_read,
    .copy = lt_vk_copy,
    .poison = lt_vk_poison,
    .barrier = lt_vk_barrier,
    .record = lt_vk_record,
    .seal = lt_vk_seal,
    .replay = lt_vk_replay,
    .elapsed = lt_vk_elapsed,
    .pulse = lt_vk_pulse,
    .trace = lt_vk_trace,
    .import_kernels = lt_vk_import_kernels,
    .export_kernels = lt_vk_export_kernels,
};
