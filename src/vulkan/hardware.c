#include "vulkan/hardware.h"

#include "base/arith.h"
#include "vulkan/bindings.h"

#include <stdlib.h>
#include <string.h>

#define PORTABILITY_SUBSET "VK_KHR_portability_subset"
#define TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

struct extensions {
    bool coopmat, coopmat2, nvidia_cores, amd_cores, arm_cores, portability_subset;
};

/* Serves both to ask and to switch on. */
struct features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR coopmat;
    VkPhysicalDeviceCooperativeMatrix2FeaturesNV coopmat2;
};

struct properties {
    VkPhysicalDeviceProperties2 core;
    VkPhysicalDeviceSubgroupProperties subgroups;
    VkPhysicalDeviceMaintenance3Properties allocations;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceVulkan13Properties v13;
    VkPhysicalDeviceCooperativeMatrix2PropertiesNV coopmat2;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
    VkPhysicalDeviceShaderCoreProperties2AMD amd;
    VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm;
};

static void chain_if(bool wanted, void **next_of_head, void *item, VkStructureType type) {
    if (!wanted) return;
    const VkBaseOutStructure link = {type, *next_of_head};
    memcpy(item, &link, sizeof link);
    *next_of_head = item;
}

static void chain_features(struct features *f, bool v12, bool v13, bool coopmat, bool coopmat2) {
    *f = (struct features){.core.sType = TYPE(FEATURES_2)};
    chain_if(v12, &f->core.pNext, &f->v11, TYPE(VULKAN_1_1_FEATURES));
    chain_if(v12, &f->core.pNext, &f->v12, TYPE(VULKAN_1_2_FEATURES));
    chain_if(v13, &f->core.pNext, &f->v13, TYPE(VULKAN_1_3_FEATURES));
    chain_if(coopmat, &f->core.pNext, &f->coopmat, TYPE(COOPERATIVE_MATRIX_FEATURES_KHR));
    chain_if(coopmat2, &f->core.pNext, &f->coopmat2, TYPE(COOPERATIVE_MATRIX_2_FEATURES_NV));
}

static void chain_properties(struct properties *p, bool v12, bool v13, const struct extensions *has) {
    *p = (struct properties){.core.sType = TYPE(PROPERTIES_2)};
    chain_if(true, &p->core.pNext, &p->subgroups, TYPE(SUBGROUP_PROPERTIES));
    chain_if(true, &p->core.pNext, &p->allocations, TYPE(MAINTENANCE_3_PROPERTIES));
    chain_if(v12, &p->core.pNext, &p->v12, TYPE(VULKAN_1_2_PROPERTIES));
    chain_if(v13, &p->core.pNext, &p->v13, TYPE(VULKAN_1_3_PROPERTIES));
    chain_if(has->coopmat2, &p->core.pNext, &p->coopmat2, TYPE(COOPERATIVE_MATRIX_2_PROPERTIES_NV));
    chain_if(has->nvidia_cores, &p->core.pNext, &p->nvidia, TYPE(SHADER_SM_BUILTINS_PROPERTIES_NV));
    chain_if(has->amd_cores, &p->core.pNext, &p->amd, TYPE(SHADER_CORE_PROPERTIES_2_AMD));
    chain_if(has->arm_cores, &p->core.pNext, &p->arm, TYPE(SHADER_CORE_BUILTINS_PROPERTIES_ARM));
}

static lathe_status find_extensions(const struct vulkan *vk, VkPhysicalDevice physical, struct extensions *has) {
    uint32_t count;
    TRY(VK(vk, EnumerateDeviceExtensionProperties, physical, NULL, &count, NULL));
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    if (!all) return lt_out_of_memory();
    const lathe_status status = VK(vk, EnumerateDeviceExtensionProperties, physical, NULL, &count, all);
    for (uint32_t i = 0; i < count; i++) {
        const char *name = all[i].extensionName;
        has->coopmat |= !strcmp(name, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
        has->coopmat2 |= !strcmp(name, VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME);
        has->nvidia_cores |= !strcmp(name, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME);
        has->amd_cores |= !strcmp(name, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME);
        has->arm_cores |= !strcmp(name, VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME);
        has->portability_subset |= !strcmp(name, PORTABILITY_SUBSET);
    }
    free(all);
    return status;
}

/* Takes the largest shape, which needs the fewest instructions. */
static bool find_matrix_shape(const struct vulkan *vk, struct hardware *hardware) {
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = COUNT_OF(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (vk->GetPhysicalDeviceCooperativeMatrixPropertiesKHR(hardware->physical, &count, shapes) < 0) return false;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++) {
        const bool suits = s->scope == VK_SCOPE_SUBGROUP_KHR && s->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
                           s->BType == VK_COMPONENT_TYPE_FLOAT16_KHR && s->CType == VK_COMPONENT_TYPE_FLOAT32_KHR &&
                           s->ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR && (s->MSize == 8 || s->MSize == 16) &&
                           (s->NSize == 8 || s->NSize == 16) && (s->KSize == 8 || s->KSize == 16);
        if (!suits || s->MSize * s->NSize * s->KSize <= hardware->matrix_m * hardware->matrix_n * hardware->matrix_k)
            continue;
        hardware->matrix_m = s->MSize;
        hardware->matrix_n = s->NSize;
        hardware->matrix_k = s->KSize;
    }
    return hardware->matrix_m > 0;
}

/* Returns what the queue can do, or 0 if none computes. */
static VkQueueFlags find_queue(const struct vulkan *vk, struct hardware *hardware) {
    VkQueueFamilyProperties families[16];
    uint32_t count = COUNT_OF(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(hardware->physical, &count, families);
    for (uint32_t i = 0; i < count; i++)
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            hardware->queue_family = i;
            hardware->timestamp_bits = families[i].timestampValidBits;
            return families[i].queueFlags;
        }
    return 0;
}

bool lt_vk_coopmat2_suffices(const VkPhysicalDeviceCooperativeMatrix2FeaturesNV *has) {
    return has && has->cooperativeMatrixWorkgroupScope && has->cooperativeMatrixFlexibleDimensions &&
           has->cooperativeMatrixTensorAddressing && has->cooperativeMatrixPerElementOperations;
}

static uint32_t usable_features(const struct vulkan *vk, struct hardware *hardware, const struct features *f,
                                const struct properties *p) {
    if (!f->v12.bufferDeviceAddress || !f->core.features.shaderInt64 || !f->v11.storageBuffer16BitAccess) return 0;
    const VkSubgroupFeatureFlags exchanges =
        VK_SUBGROUP_FEATURE_VOTE_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    const bool shuffle = hardware->fixes_subgroup_size && (p->subgroups.supportedOperations & exchanges) == exchanges;
    const bool coopmat = f->coopmat.cooperativeMatrix && f->v12.shaderFloat16 && f->v12.vulkanMemoryModel && shuffle &&
                         find_matrix_shape(vk, hardware);
    const bool coopmat2 = coopmat && lt_vk_coopmat2_suffices(&f->coopmat2);
    const bool dot = hardware->fixes_subgroup_size && f->v13.shaderIntegerDotProduct;
    return LATHE_FEATURE_ADDRESS | (shuffle ? LATHE_FEATURE_SHUFFLE : 0) | (coopmat ? LATHE_FEATURE_COOPMAT : 0) |
           (coopmat2 ? LATHE_FEATURE_COOPMAT2 : 0) | (dot ? LATHE_FEATURE_DOT : 0) |
           (f->v12.shaderFloat16 ? LATHE_FEATURE_F16 : 0);
}

static uint32_t core_count(const struct properties *p) {
    const uint32_t reported = p->nvidia.shaderSMCount + p->amd.activeComputeUnitCount + p->arm.shaderCoreCount;
    if (reported) return reported;
    return p->core.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static void describe_basics(const struct vulkan *vk, const VkPhysicalDeviceProperties *basic, uint32_t index,
                            struct hardware *hardware) {
    struct lathe_device_info *info = &hardware->info;
    (void)snprintf(info->name, sizeof info->name, "vulkan:%u", index);
    (void)snprintf(info->description, sizeof info->description, "%s", basic->deviceName);
    hardware->type = basic->deviceType;
    hardware->limits = basic->limits;
    info->software = basic->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    vk->GetPhysicalDeviceMemoryProperties(hardware->physical, &hardware->memory);
    for (uint32_t i = 0; i < hardware->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &hardware->memory.memoryHeaps[i];
        if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && heap->size > info->memory_bytes)
            info->memory_bytes = heap->size;
    }
}

lathe_status lt_vk_describe(const struct vulkan *vk, VkPhysicalDevice physical, uint32_t index, uint32_t without,
                            struct hardware *hardware) {
    *hardware = (struct hardware){physical};
    VkPhysicalDeviceProperties basic;
    vk->GetPhysicalDeviceProperties(physical, &basic);
    describe_basics(vk, &basic, index, hardware);
    if (basic.apiVersion < VK_API_VERSION_1_1) {
        hardware->lacks = "Vulkan 1.1";
        return lt_ok();
    }

    const bool v12 = basic.apiVersion >= VK_API_VERSION_1_2, v13 = basic.apiVersion >= VK_API_VERSION_1_3;
    struct extensions has = {0};
    TRY(find_extensions(vk, physical, &has));
    struct features features;
    struct properties properties;
    chain_features(&features, v12, v13, has.coopmat, has.coopmat2);
    chain_properties(&properties, v12, v13, &has);
    vk->GetPhysicalDeviceFeatures2(physical, &features.core);
    vk->GetPhysicalDeviceProperties2(physical, &properties.core);

    const VkQueueFlags queue = find_queue(vk, hardware);
    hardware->largest_allocation = properties.allocations.maxMemoryAllocationSize;
    if (v13 && features.core.features.sparseBinding && queue & VK_QUEUE_SPARSE_BINDING_BIT) {
        const uint64_t longest = properties.v13.maxBufferSize, memory = hardware->info.memory_bytes;
        hardware->largest_sparse_buffer = longest < memory ? longest : memory;
    }
    hardware->portability_subset = has.portability_subset;
    hardware->coopmat2_reserved_shared = properties.coopmat2.cooperativeMatrixWorkgroupScopeReservedSharedMemory;
    hardware->fixes_subgroup_size = features.v13.subgroupSizeControl && features.v13.computeFullSubgroups &&
                                    properties.v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    /* A pipeline that fixes its subgroup size may have only so many subgroups. */
    const uint64_t in_subgroups =
        (uint64_t)properties.v13.maxComputeWorkgroupSubgroups * properties.subgroups.subgroupSize;
    if (hardware->fixes_subgroup_size && in_subgroups < hardware->limits.maxComputeWorkGroupInvocations)
        hardware->limits.maxComputeWorkGroupInvocations = (uint32_t)in_subgroups;
    struct lathe_device_info *info = &hardware->info;
    /* Wisdom is keyed by this. Vulkan 1.1 has no names for drivers, and some later ones leave out their version. */
    (void)snprintf(info->driver, sizeof info->driver, "%.40s %.64s (%#x)", v12 ? properties.v12.driverName : "Vulkan",
                   v12 ? properties.v12.driverInfo : "1.1", basic.driverVersion);
    info->subgroup_size = properties.subgroups.subgroupSize;
    info->cores = core_count(&properties);
    info->features = usable_features(vk, hardware, &features, &properties) & ~without;
    if (!(info->features & LATHE_FEATURE_ADDRESS) && basic.limits.maxPerStageDescriptorStorageBuffers < OPERANDS)
        hardware->lacks = "five storage buffers for a shader";
    if (!queue) hardware->lacks = "a compute queue";
    return lt_ok();
}

lathe_status lt_vk_create_device(const struct vulkan *vk, const struct hardware *hardware, VkDevice *device) {
    const uint32_t used = hardware->info.features;
    const bool coopmat = used & LATHE_FEATURE_COOPMAT, coopmat2 = used & LATHE_FEATURE_COOPMAT2;
    struct features on;
    const bool address = used & LATHE_FEATURE_ADDRESS;
    chain_features(&on, address, hardware->fixes_subgroup_size, coopmat, coopmat2);
    on.core.features.shaderInt64 = on.v11.storageBuffer16BitAccess = on.v12.bufferDeviceAddress = address;
    on.core.features.sparseBinding = hardware->largest_sparse_buffer > 0;
    on.v12.shaderFloat16 = on.v12.vulkanMemoryModel = on.coopmat.cooperativeMatrix = coopmat;
    on.v13.subgroupSizeControl = on.v13.computeFullSubgroups = on.v13.maintenance4 = true;
    on.v13.shaderIntegerDotProduct = (used & LATHE_FEATURE_DOT) != 0;
    on.coopmat2.cooperativeMatrixWorkgroupScope = on.coopmat2.cooperativeMatrixFlexibleDimensions = true;
    on.coopmat2.cooperativeMatrixTensorAddressing = on.coopmat2.cooperativeMatrixPerElementOperations = true;

    const char *extensions[3];
    uint32_t count = 0;
    if (coopmat) extensions[count++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
    if (coopmat2) extensions[count++] = VK_NV_COOPERATIVE_MATRIX_2_EXTENSION_NAME;
    if (hardware->portability_subset) extensions[count++] = PORTABILITY_SUBSET;
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = hardware->queue_family, .queueCount = 1,
                                           .pQueuePriorities = (const float[]){1}};
    const VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     &on.core,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = count,
                                     .ppEnabledExtensionNames = extensions};
    return VK(vk, CreateDevice, hardware->physical, &info, NULL, device);
}
