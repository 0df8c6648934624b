/* Lathe inside an application's own Vulkan device, buffers and command buffers. examples/vulkan.c is a whole program.
 * Only a library that was built with Vulkan has these functions. */
#ifndef LATHE_VULKAN_H
#define LATHE_VULKAN_H

#include "lathe.h"

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lathe_vulkan_context {
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance; /* made with an apiVersion of 1.3 or later; the device itself may be 1.2 */
    VkPhysicalDevice physical_device;
    VkDevice device;
    /* What the device was made with, which tells Lathe what it may use. It is read only during the call.
     *
     *     required  shaderInt64, storageBuffer16BitAccess, bufferDeviceAddress
     *     shuffle   subgroupSizeControl, computeFullSubgroups
     *     dot       those of shuffle, shaderIntegerDotProduct
     *     coopmat   those of shuffle, shaderFloat16, vulkanMemoryModel, cooperativeMatrix
     *     coopmat2  those of coopmat, maintenance4, and VK_NV_cooperative_matrix2's WorkgroupScope,
     *               FlexibleDimensions, TensorAddressing and PerElementOperations
     */
    const VkDeviceCreateInfo *create_info;
    /* A compute queue, to which Lathe submits when it adopts, plans, packs, or works on a stream of its own. No other
     * thread of yours may use the queue during such a call, so give Lathe one to itself if you can. Command buffers
     * that Lathe records into must be of the same family. */
    uint32_t queue_family, queue_index;
    int64_t reserved[8];
};

/* Like lathe_device_open. Closing the result leaves your device alone, and must come before you destroy that. */
LATHE_API lathe_status lathe_vulkan_adopt(const struct lathe_vulkan_context *context,
                                          const struct lathe_device_options *options, struct lathe_device **device);

/* Lends a range of your buffer, with no copy. The range must lie within it. It must be bound to memory, and have the
 * usage SHADER_DEVICE_ADDRESS; lathe_buffer_write and lathe_buffer_read also need TRANSFER_DST and TRANSFER_SRC. */
LATHE_API lathe_status lathe_vulkan_buffer_wrap(struct lathe_device *device, VkBuffer handle, VkDeviceSize offset,
                                                size_t size, struct lathe_buffer **buffer);

/* Like lathe_run, but records into your command buffer, which must be recording and outside a render pass. It submits
 * nothing. The run comes after earlier compute work; barriers against other stages, and after it, are yours. It leaves
 * its own compute pipeline and push constants bound. */
LATHE_API lathe_status lathe_vulkan_record(VkCommandBuffer commands, const struct lathe_plan *plan,
                                           const struct lathe_args *args);

#ifdef __cplusplus
}
#endif
#endif
