#include "mock_driver.h"

#include <string.h>
#include <unistd.h>

struct mock mock;

/* Defines mock_NAME, whose body follows, and real_NAME for it to call. */
#define MOCK(result, name, ...)                                                                                        \
    static PFN_vk##name real_##name;                                                                                   \
    static VKAPI_ATTR result VKAPI_CALL mock_##name(__VA_ARGS__)

static bool is_doomed(void) { return ++mock.fallible_calls == mock.doomed_call; }
static bool is_lost(void) { return ++mock.queue_calls >= mock.lost_from && mock.lost_from; }

static VkResult created(VkResult result) {
    mock.objects += result == VK_SUCCESS;
    return result;
}

#define CREATES(name, Info, Object)                                                                                    \
    MOCK(VkResult, name, VkDevice device, const Info *info, const VkAllocationCallbacks *host,                         \
         __typeof__(Object) *object) {                                                                                 \
        return is_doomed() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : created(real_##name(device, info, host, object));         \
    }
#define DESTROYS(name, Object)                                                                                         \
    MOCK(void, name, VkDevice device, Object object, const VkAllocationCallbacks *host) {                              \
        mock.objects -= object != VK_NULL_HANDLE;                                                                      \
        real_##name(device, object, host);                                                                             \
    }
#define OBJECT(name) CREATES(Create##name, Vk##name##CreateInfo, Vk##name) DESTROYS(Destroy##name, Vk##name)

OBJECT(Buffer)
OBJECT(Fence)
OBJECT(QueryPool)
OBJECT(ShaderModule)
OBJECT(PipelineLayout)
OBJECT(CommandPool)
OBJECT(DescriptorSetLayout)
OBJECT(DescriptorPool)
CREATES(AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)
DESTROYS(FreeMemory, VkDeviceMemory)
DESTROYS(DestroyPipeline, VkPipeline)
DESTROYS(DestroyPipelineCache, VkPipelineCache)

MOCK(VkResult, CreatePipelineCache, VkDevice device, const VkPipelineCacheCreateInfo *info,
     const VkAllocationCallbacks *host, VkPipelineCache *cache) {
    mock.cache_bytes_given = info->initialDataSize;
    return is_doomed() ? VK_ERROR_OUT_OF_HOST_MEMORY : created(real_CreatePipelineCache(device, info, host, cache));
}

MOCK(VkResult, CreateComputePipelines, VkDevice device, VkPipelineCache cache, uint32_t count,
     const VkComputePipelineCreateInfo *info, const VkAllocationCallbacks *host, VkPipeline *pipeline) {
    if (mock.breaks_next_pipeline) {
        mock.breaks_next_pipeline = false;
        return VK_ERROR_UNKNOWN;
    }
    if (++mock.pipelines == 1 && mock.awaits_company) {
        for (int waited = 0; waited < 30000 && mock.pipelines == 1; waited++) usleep(1000);
        mock.had_company = mock.pipelines > 1;
    }
    mock.pipelines_without_cache += !cache;
    return is_doomed() ? VK_ERROR_OUT_OF_HOST_MEMORY
                       : created(real_CreateComputePipelines(device, cache, count, info, host, pipeline));
}

MOCK(VkResult, AllocateCommandBuffers, VkDevice device, const VkCommandBufferAllocateInfo *info,
     VkCommandBuffer *commands) {
    return is_doomed() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_AllocateCommandBuffers(device, info, commands);
}

MOCK(VkResult, AllocateDescriptorSets, VkDevice device, const VkDescriptorSetAllocateInfo *info,
     VkDescriptorSet *sets) {
    return is_doomed() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_AllocateDescriptorSets(device, info, sets);
}

MOCK(VkResult, BindBufferMemory, VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    return is_doomed() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_BindBufferMemory(device, buffer, memory, offset);
}

MOCK(VkResult, MapMemory, VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
     VkMemoryMapFlags flags, void **data) {
    return is_doomed() ? VK_ERROR_MEMORY_MAP_FAILED : real_MapMemory(device, memory, offset, size, flags, data);
}

MOCK(VkResult, QueueSubmit, VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    mock.submits++;
    return is_lost() ? VK_ERROR_DEVICE_LOST : real_QueueSubmit(queue, count, info, fence);
}

/* A lost device has stopped working, so this waits for the real one to stop too. */
MOCK(VkResult, WaitForFences, VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all, uint64_t time) {
    const VkResult result = real_WaitForFences(device, count, fences, all, time);
    return is_lost() ? VK_ERROR_DEVICE_LOST : result;
}

MOCK(void, CmdDispatch, VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    mock.dispatches++;
    if (x > mock.widest_dispatch) mock.widest_dispatch = x;
    real_CmdDispatch(commands, x, y, z);
}

static void lower(VkPhysicalDeviceProperties *properties) {
    if (mock.bare) properties->apiVersion = VK_API_VERSION_1_1;
    if (mock.lower) mock.lower(properties);
}

MOCK(void, GetPhysicalDeviceFeatures2, VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *features) {
    if (!mock.bare) real_GetPhysicalDeviceFeatures2(physical, features);
}

MOCK(void, GetPhysicalDeviceProperties, VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties) {
    real_GetPhysicalDeviceProperties(physical, properties);
    lower(properties);
}

MOCK(void, GetPhysicalDeviceProperties2, VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *properties) {
    real_GetPhysicalDeviceProperties2(physical, properties);
    lower(&properties->properties);
    for (VkBaseOutStructure *item = properties->pNext; item && mock.largest_allocation; item = item->pNext)
        if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
            ((VkPhysicalDeviceMaintenance3Properties *)item)->maxMemoryAllocationSize = mock.largest_allocation;
}

MOCK(VkResult, CreateInstance, const VkInstanceCreateInfo *info, const VkAllocationCallbacks *host,
     VkInstance *instance) {
    mock.asked_for_portable_drivers = info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    VkInstanceCreateInfo older = *info; /* so that the validation layers hold the library to that version */
    older.pApplicationInfo = &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    if (mock.bare) info = &older;
    return is_doomed() ? VK_ERROR_OUT_OF_HOST_MEMORY : created(real_CreateInstance(info, host, instance));
}

MOCK(void, DestroyInstance, VkInstance instance, const VkAllocationCallbacks *host) {
    mock.objects--;
    real_DestroyInstance(instance, host);
}

MOCK(VkResult, CreateDevice, VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
     const VkAllocationCallbacks *host, VkDevice *device) {
    const VkPhysicalDeviceFeatures2 *features = info->pNext, none = {0};
    if (mock.bare && (features->pNext || memcmp(&features->features, &none.features, sizeof none.features) != 0))
        return VK_ERROR_FEATURE_NOT_PRESENT;
    return is_doomed() ? VK_ERROR_OUT_OF_DEVICE_MEMORY : created(real_CreateDevice(physical, info, host, device));
}

MOCK(void, DestroyDevice, VkDevice device, const VkAllocationCallbacks *host) {
    mock.objects--;
    real_DestroyDevice(device, host);
}

static PFN_vkVoidFunction intercept(const char *name, PFN_vkVoidFunction real);

MOCK(PFN_vkVoidFunction, GetDeviceProcAddr, VkDevice device, const char *name) {
    return intercept(name, real_GetDeviceProcAddr(device, name));
}

MOCK(PFN_vkVoidFunction, GetInstanceProcAddr, VkInstance instance, const char *name) {
    return intercept(name, real_GetInstanceProcAddr(instance, name));
}

/* clang-format off */
#define MOCKED(X) \
    X(CreateBuffer) X(DestroyBuffer) X(CreateFence) X(DestroyFence) X(CreateQueryPool) X(DestroyQueryPool) \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateMemory) X(FreeMemory) X(CreateComputePipelines) \
    X(DestroyPipeline) X(CreatePipelineCache) X(DestroyPipelineCache) X(AllocateCommandBuffers) X(BindBufferMemory) \
    X(MapMemory) X(QueueSubmit) X(WaitForFences) X(CmdDispatch) X(GetPhysicalDeviceProperties) \
    X(GetPhysicalDeviceProperties2) X(CreateInstance) X(DestroyInstance) X(CreateDevice) X(DestroyDevice) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool) X(DestroyDescriptorPool) \
    X(AllocateDescriptorSets) X(GetPhysicalDeviceFeatures2) X(GetDeviceProcAddr) X(GetInstanceProcAddr)
/* clang-format on */

static PFN_vkVoidFunction intercept(const char *name, PFN_vkVoidFunction real) {
#define REPLACE(function)                                                                                              \
    if (real && !strcmp(name, "vk" #function)) {                                                                       \
        real_##function = (PFN_vk##function)real;                                                                      \
        return (PFN_vkVoidFunction)mock_##function;                                                                    \
    }
    MOCKED(REPLACE)
    return real;
}

void *real_dlsym(void *library, const char *name) __asm__("__real_dlsym");
void *mock_dlsym(void *library, const char *name) __asm__("__wrap_dlsym");

void *mock_dlsym(void *library, const char *name) {
    return (void *)intercept(name, (PFN_vkVoidFunction)real_dlsym(library, name));
}
