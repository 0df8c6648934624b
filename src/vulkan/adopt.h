/* What opening a device and adopting an application's have in common. */
#ifndef LATHE_VULKAN_ADOPT_H
#define LATHE_VULKAN_ADOPT_H

#include "vulkan/gpu.h"

#include <lathe/vulkan.h>

/* Adopts if there is a context, and else opens the device of that index. */
lathe_status lt_vk_open(int index, const struct lathe_vulkan_context *context, uint32_t without,
                        struct lathe_device **device);

/* Fills in the instance's functions and the hardware, as far as the application has switched it on. */
lathe_status lt_vk_describe_adopted(struct gpu *gpu, const struct lathe_vulkan_context *context, uint32_t without);

#endif
