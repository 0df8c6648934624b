/* lathe/vulkan.h: an application's own device, buffers and command buffers. */
#include "vulkan/adopt.h"

#include "base/arith.h"
#include "plan/solver.h"
#include "vulkan/backend.h"
#include "vulkan/stream.h"

#include <stdlib.h>

#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

static const void *find(const VkDeviceCreateInfo *info, VkStructureType type) {
    const VkBaseInStructure *link = info->pNext;
    while (link && link->sType != type) link = link->pNext;
    return link;
}

static bool is_on(const VkDeviceCreateInfo *info, VkStructureType type, size_t offset) {
    const char *features = find(info, type);
    return features && *(const VkBool32 *)(features + offset);
}

#define ON(type, name, field) is_on(info, TYPE(type), offsetof(VkPhysicalDevice##name, field))

/* A feature of Vulkan 1.N is switched on in the struct of that version, or in the struct of its former extension. */
#define ON_IN_CORE(minor, type, name, field)                                                                           \
    (ON(VULKAN_1_##minor##_FEATURES, Vulkan1##minor##Features, field) || ON(type##_FEATURES, name##Features, field))

static const char *missing_requirement(const VkDeviceCreateInfo *info) {
    if (!ON(FEATURES_2, Features2, features.shaderInt64) &&
        !(info->pEnabledFeatures && info->pEnabledFeatures->shaderInt64))
        return "shaderInt64";
    if (!ON_IN_CORE(1, 16BIT_STORAGE, 16BitStorage, storageBuffer16BitAccess)) return "storageBuffer16BitAccess";
    if (!ON_IN_CORE(2, BUFFER_DEVICE_ADDRESS, BufferDeviceAddress, bufferDeviceAddress)) return "bufferDeviceAddress";
    return NULL;
}

static uint32_t enabled_features(const VkDeviceCreateInfo *info) {
    const bool shuffle = ON_IN_CORE(3, SUBGROUP_SIZE_CONTROL, SubgroupSizeControl, subgroupSizeControl) &&
                         ON_IN_CORE(3, SUBGROUP_SIZE_CONTROL, SubgroupSizeControl, computeFullSubgroups);
    const bool dot =
        shuffle && ON_IN_CORE(3, SHADER_INTEGER_DOT_PRODUCT, ShaderIntegerDotProduct, shaderIntegerDotProduct);
    const bool f16 = ON_IN_CORE(2, SHADER_FLOAT16_INT8, ShaderFloat16Int8, shaderFloat16);
    const bool coopmat = shuffle && f16 && ON_IN_CORE(2, VULKAN_MEMORY_MODEL, VulkanMemoryModel, vulkanMemoryModel) &&
                         ON(COOPERATIVE_MATRIX_FEATURES_KHR, CooperativeMatrixFeaturesKHR, cooperativeMatrix);
    const bool coopmat2 = coopmat && ON_IN_CORE(3, MAINTENANCE_4, Maintenance4, maintenance4) &&
                          lt_vk_coopmat2_suffices(find(info, TYPE(COOPERATIVE_MATRIX_2_FEATURES_NV)));
    return LATHE_FEATURE_ADDRESS | (shuffle ? LATHE_FEATURE_SHUFFLE : 0) | (dot ? LATHE_FEATURE_DOT : 0) |
           (f16 ? LATHE_FEATURE_F16 : 0) | (coopmat ? LATHE_FEATURE_COOPMAT : 0) |
           (coopmat2 ? LATHE_FEATURE_COOPMAT2 : 0);
}

static lathe_status take_queue(struct gpu *gpu, const struct lathe_vulkan_context *context) {
    const VkDeviceCreateInfo *info = context->create_info;
    const uint32_t family = context->queue_family;
    bool created = false;
    for (uint32_t i = 0; i < info->queueCreateInfoCount; i++) {
        const VkDeviceQueueCreateInfo *queues = &info->pQueueCreateInfos[i];
        created |= queues->queueFamilyIndex == family && context->queue_index < queues->queueCount && !queues->flags;
    }
    VkQueueFamilyProperties families[64];
    uint32_t count = COUNT_OF(families);
    gpu->vk.GetPhysicalDeviceQueueFamilyProperties(context->physical_device, &count, families);
    if (!created || family >= count || !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        return FAIL(LATHE_BAD_ARGUMENT, "queue_family=%u queue_index=%u: the device has no such compute queue", family,
                    context->queue_index);
    gpu->hardware.queue_family = family;
    gpu->hardware.timestamp_bits = families[family].timestampValidBits;
    return lt_ok();
}

lathe_status lt_vk_describe_adopted(struct gpu *gpu, const struct lathe_vulkan_context *context, uint32_t without) {
    lt_vk_load_instance(&gpu->vk, context->get_instance_proc_addr, context->instance);
    const uint32_t enabled = enabled_features(context->create_info);
    struct hardware *hardware = &gpu->hardware;
    TRY(lt_vk_describe(&gpu->vk, context->physical_device, 0, without | ~enabled, hardware));
    (void)snprintf(hardware->info.name, sizeof hardware->info.name, "vulkan:adopted");
    if (hardware->lacks) return FAIL(LATHE_UNSUPPORTED, "%.128s lacks %s", hardware->info.description, hardware->lacks);
    const char *missing = missing_requirement(context->create_info);
    if (missing) return FAIL(LATHE_BAD_ARGUMENT, "create_info: the device must be made with %s", missing);
    if (!(hardware->info.features & LATHE_FEATURE_ADDRESS))
        return FAIL(LATHE_UNSUPPORTED, "an adopted device needs Vulkan 1.2 and the feature address");
    if (!(enabled & LATHE_FEATURE_SHUFFLE)) hardware->fixes_subgroup_size = false;
    hardware->largest_sparse_buffer = 0;
    return take_queue(gpu, context);
}

lathe_status lathe_vulkan_adopt(const struct lathe_vulkan_context *context, const struct lathe_device_options *options,
                                struct lathe_device **device) {
    REQUIRE(device);
    *device = NULL;
    REQUIRE(context);
    REQUIRE(context->get_instance_proc_addr);
    REQUIRE(context->instance);
    REQUIRE(context->physical_device);
    REQUIRE(context->device);
    REQUIRE(context->create_info);
    return lt_vk_open(0, context, with_dependent_features(options ? options->without : 0), device);
}

static lathe_status require_adopted(struct lathe_device *device) {
    if (device->backend == &lt_vulkan_backend && gpu_of(device)->adopted) return lt_ok();
    return FAIL(LATHE_BAD_ARGUMENT, "device=%s: it did not come from lathe_vulkan_adopt", device->info.name);
}

/* Freed as a whole by lathe_buffer_destroy, which releases nothing that a buffer does not own. */
struct wrapped {
    struct lathe_buffer buffer;
    struct allocation allocation;
};

lathe_status lathe_vulkan_buffer_wrap(struct lathe_device *device, VkBuffer handle, VkDeviceSize offset, size_t size,
                                      struct lathe_buffer **buffer) {
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    REQUIRE(handle);
    TRY(require_adopted(device));
    const struct gpu *gpu = gpu_of(device);
    VkMemoryRequirements memory; /* Vulkan tells no closer bound on a buffer's size */
    gpu->vk.GetBufferMemoryRequirements(gpu->device, handle, &memory);
    if (offset > memory.size || size > memory.size - offset)
        return FAIL(LATHE_BAD_ARGUMENT, "offset=%llu with size=%zu: the buffer has at most %llu bytes",
                    (unsigned long long)offset, size, (unsigned long long)memory.size);
    struct wrapped *made = malloc(sizeof *made);
    if (!made) return lt_out_of_memory();
    const VkBufferDeviceAddressInfo which = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = handle};
    const uint64_t address = gpu->vk.GetBufferDeviceAddress(gpu->device, &which);
    *made =
        (struct wrapped){{.device = device, .address = address + offset, .size = size, .allocation = &made->allocation},
                         {.buffer = handle, .address = address}};
    *buffer = &made->buffer;
    return lt_ok();
}

lathe_status lathe_vulkan_record(VkCommandBuffer commands, const struct lathe_plan *plan,
                                 const struct lathe_args *args) {
    REQUIRE(commands);
    REQUIRE(plan);
    TRY(require_adopted(plan->task.device));
    /* A recording that is open already is never begun, ended or submitted. */
    struct gpu_stream stream = {
        .base.device = plan->task.device, .submits[0].commands = commands, .open = true, .is_recording = true};
    return lathe_run(&stream.base, plan, args);
}
