/* Vulkan's entry points, found at run time so that the library starts on a machine with no driver. */
#ifndef LATHE_VULKAN_LOADER_H
#define LATHE_VULKAN_LOADER_H

#include "base/status.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define INSTANCE_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(CreateDevice) X(GetDeviceProcAddr)

#define DEVICE_FUNCTIONS(X) \
    X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(QueueBindSparse) \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) X(GetBufferDeviceAddress) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences) \
    X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool) X(DestroyDescriptorPool) \
    X(AllocateDescriptorSets) X(UpdateDescriptorSets) X(CmdBindDescriptorSets) \
    X(CreateComputePipelines) X(DestroyPipeline) \
    X(CreatePipelineCache) X(DestroyPipelineCache) X(MergePipelineCaches) X(GetPipelineCacheData) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) \
    X(CmdBindPipeline) X(CmdPushConstants) X(CmdDispatch) X(CmdPipelineBarrier) X(CmdCopyBuffer) X(CmdFillBuffer) \
    X(CmdResetQueryPool) X(CmdWriteTimestamp)
/* clang-format on */

struct vulkan {
    void *library;
    VkInstance instance;
    VkPipelineCache cache; /* once the device has a folder for its wisdom */
#define DECLARE(name) PFN_vk##name name;
    INSTANCE_FUNCTIONS(DECLARE)
    DEVICE_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* LATHE_UNSUPPORTED if there is no loader or no driver. Unload it even if this fails. */
lathe_status lt_vk_load(struct vulkan *vk);
void lt_vk_load_instance(struct vulkan *vk, PFN_vkGetInstanceProcAddr find, VkInstance instance);
void lt_vk_load_device(struct vulkan *vk, VkDevice device);
void lt_vk_unload(struct vulkan *vk);

static inline lathe_status vk_status(VkResult result, const char *call) {
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE: return lt_ok();
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_OUT_OF_HOST_MEMORY: return FAIL(LATHE_OUT_OF_MEMORY, "vk%s: the host is out of memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS: return FAIL(LATHE_OUT_OF_MEMORY, "vk%s: the device is out of memory", call);
    case VK_ERROR_DEVICE_LOST: return FAIL(LATHE_DEVICE_LOST, "vk%s: the device is lost", call);
    default: return FAIL(LATHE_UNSUPPORTED, "vk%s failed with VkResult %d", call, (int)result);
    }
}

/* Calls a Vulkan function and gives its result as a status. */
#define VK(vk, name, ...) vk_status((vk)->name(__VA_ARGS__), #name)

#endif
