/* What a physical device offers, and making a logical device with just the parts that the kernels use. */
#ifndef LATHE_VULKAN_HARDWARE_H
#define LATHE_VULKAN_HARDWARE_H

#include "vulkan/loader.h"

struct hardware {
    VkPhysicalDevice physical;
    struct lathe_device_info info;
    const char *lacks; /* what keeps Lathe from using it; NULL if nothing does */
    VkPhysicalDeviceType type;
    VkPhysicalDeviceLimits limits;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t largest_allocation;
    uint64_t largest_sparse_buffer; /* 0 without sparse binding */
    uint32_t queue_family, timestamp_bits;
    bool fixes_subgroup_size; /* pipelines can demand full subgroups of info.subgroup_size */
    bool portability_subset;
    uint32_t matrix_m, matrix_n, matrix_k; /* of the f16 matrices with f32 sums, if it has LATHE_FEATURE_COOPMAT */
    uint32_t coopmat2_reserved_shared;
};

/* `without` holds the features not to use. */
lathe_status lt_vk_describe(const struct vulkan *vk, VkPhysicalDevice physical, uint32_t index, uint32_t without,
                            struct hardware *hardware);

/* Whether it has all that the kernels use. `has` may be NULL. */
bool lt_vk_coopmat2_suffices(const VkPhysicalDeviceCooperativeMatrix2FeaturesNV *has);

lathe_status lt_vk_create_device(const struct vulkan *vk, const struct hardware *hardware, VkDevice *device);

#endif
