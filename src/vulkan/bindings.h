/* For a device without LATHE_FEATURE_ADDRESS. The rest of the library goes on working with addresses, which are
 * invented here, and each dispatch turns its own into descriptors and the short addresses of shaders/bindings.glsl. */
#ifndef LATHE_VULKAN_BINDINGS_H
#define LATHE_VULKAN_BINDINGS_H

#include "vulkan/gpu.h"
#include "vulkan/shaders/arguments.h"

enum { OPERANDS = 5 }; /* the addresses in struct arguments */

/* Sets gpu->bindings, and adds the descriptors to the kernels' layout. Close it even if this fails. */
lathe_status lt_vk_bindings_open(struct gpu *gpu, VkPipelineLayoutCreateInfo *layout);
void lt_vk_bindings_close(struct gpu *gpu);

lathe_status lt_vk_invent_address(const struct gpu *gpu, VkBuffer buffer, uint64_t size, uint64_t *address);
void lt_vk_retire_address(const struct gpu *gpu, uint64_t address);

/* The descriptor sets of one submit or recording. NULL is none yet. */
struct descriptor_sets;

/* In place of pushing the arguments. */
lathe_status lt_vk_bind_arguments(const struct gpu *gpu, VkCommandBuffer commands, const struct arguments *arguments,
                                  struct descriptor_sets **sets);

/* Once the device has finished with them. */
void lt_vk_sets_reuse(struct descriptor_sets *sets);
void lt_vk_sets_destroy(const struct gpu *gpu, struct descriptor_sets *sets);

#endif
