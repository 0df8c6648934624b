#include "vulkan/memory.h"

#include "base/arith.h"

#include <stdlib.h>

static int find_memory_type(const struct gpu *gpu, uint32_t allowed, VkMemoryPropertyFlags wanted) {
    const VkPhysicalDeviceMemoryProperties *memory = &gpu->hardware.memory;
    for (uint32_t i = 0; i < memory->memoryTypeCount; i++)
        if (allowed >> i & 1 && (memory->memoryTypes[i].propertyFlags & wanted) == wanted) return (int)i;
    return -1;
}

static int choose_memory_type(const struct gpu *gpu, uint32_t allowed, bool staging) {
    const VkMemoryPropertyFlags needed =
        staging ? VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT : 0;
    const VkMemoryPropertyFlags liked =
        staging ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const int best = find_memory_type(gpu, allowed, needed | liked);
    return best >= 0 ? best : find_memory_type(gpu, allowed, needed);
}

lathe_status lt_vk_allocation_create(const struct gpu *gpu, size_t size, bool staging, struct allocation *allocation) {
    const struct vulkan *vk = &gpu->vk;
    *allocation = (struct allocation){0};
    if (size > gpu->hardware.largest_allocation)
        return FAIL(LATHE_OUT_OF_MEMORY, "size=%zu: %s allows at most %llu bytes in one buffer", size,
                    gpu->base.info.name, (unsigned long long)gpu->hardware.largest_allocation);
    const VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
                                       .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                                VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    TRY(VK(vk, CreateBuffer, gpu->device, &buffer, NULL, &allocation->buffer));

    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(gpu->device, allocation->buffer, &needs);
    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                         choose_memory_type(gpu, needs.memoryTypeBits, staging)};
    TRY(VK(vk, AllocateMemory, gpu->device, &memory, NULL, &allocation->memory));
    TRY(VK(vk, BindBufferMemory, gpu->device, allocation->buffer, allocation->memory, 0));
    allocation->address = vk->GetBufferDeviceAddress(
        gpu->device,
        &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = allocation->buffer});
    return staging ? VK(vk, MapMemory, gpu->device, allocation->memory, 0, VK_WHOLE_SIZE, 0, &allocation->mapped)
                   : lt_ok();
}

void lt_vk_allocation_free(const struct gpu *gpu, struct allocation *allocation) {
    gpu->vk.DestroyBuffer(gpu->device, allocation->buffer, NULL);
    gpu->vk.FreeMemory(gpu->device, allocation->memory, NULL);
    *allocation = (struct allocation){0};
}

lathe_status lt_vk_allocate(struct lathe_buffer *buffer) {
    struct allocation *allocation = buffer->allocation = malloc(sizeof *allocation);
    if (!allocation) return lt_out_of_memory();
    const lathe_status status =
        lt_vk_allocation_create(gpu_of(buffer->device), buffer->size + BUFFER_ALIGNMENT, false, allocation);
    buffer->address = (allocation->address + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
    if (status.code) lt_vk_release(buffer);
    return status;
}

void lt_vk_release(struct lathe_buffer *buffer) {
    lt_vk_allocation_free(gpu_of(buffer->device), buffer->allocation);
    free(buffer->allocation);
}
