#include "vulkan/memory.h"

#include "base/arith.h"
#include "vulkan/bindings.h"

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

static lathe_status allocate_piece(const struct gpu *gpu, uint64_t size, int type, struct allocation *allocation) {
    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                             .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, gpu->bindings ? NULL : &flags, size,
                                       type};
    TRY(VK(&gpu->vk, AllocateMemory, gpu->device, &info, NULL, &allocation->pieces[allocation->piece_count]));
    allocation->piece_count++;
    return lt_ok();
}

static lathe_status bind_and_wait(struct gpu *gpu, const VkSparseBufferMemoryBindInfo *binds) {
    VkFence bound;
    TRY(VK(&gpu->vk, CreateFence, gpu->device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL,
           &bound));
    const VkBindSparseInfo info = {VK_STRUCTURE_TYPE_BIND_SPARSE_INFO, .bufferBindCount = 1, .pBufferBinds = binds};
    pthread_mutex_lock(&gpu->queue_lock);
    lathe_status status = VK(&gpu->vk, QueueBindSparse, gpu->queue, 1, &info, bound);
    pthread_mutex_unlock(&gpu->queue_lock);
    if (!status.code) status = VK(&gpu->vk, WaitForFences, gpu->device, 1, &bound, true, UINT64_MAX);
    gpu->vk.DestroyFence(gpu->device, bound, NULL);
    return status;
}

/* Drivers stop at 2 or 4 GiB in one allocation. Sparse binding gives several of them one range of addresses. */
static lathe_status back_with_pieces(struct gpu *gpu, const VkMemoryRequirements *needs, int type,
                                     struct allocation *allocation) {
    const uint64_t piece_size = gpu->hardware.largest_allocation / needs->alignment * needs->alignment;
    VkSparseMemoryBind binds[MAX_PIECES];
    for (uint64_t offset = 0, i = 0; offset < needs->size; offset += piece_size, i++) {
        const uint64_t size = min64((int64_t)piece_size, (int64_t)(needs->size - offset));
        TRY(allocate_piece(gpu, size, type, allocation));
        binds[i] = (VkSparseMemoryBind){offset, size, allocation->pieces[i]};
    }
    return bind_and_wait(gpu, &(VkSparseBufferMemoryBindInfo){allocation->buffer, allocation->piece_count, binds});
}

static uint64_t largest_buffer(const struct hardware *hardware, bool staging) {
    if (staging || hardware->largest_sparse_buffer <= hardware->largest_allocation) return hardware->largest_allocation;
    /* Half as many pieces as there is room for, since alignment makes each one smaller. */
    return min64((int64_t)hardware->largest_sparse_buffer, (int64_t)hardware->largest_allocation * (MAX_PIECES / 2));
}

lathe_status lt_vk_allocation_create(struct gpu *gpu, size_t size, bool staging, struct allocation *allocation) {
    const struct vulkan *vk = &gpu->vk;
    *allocation = (struct allocation){0};
    if (size > largest_buffer(&gpu->hardware, staging))
        return FAIL(LATHE_OUT_OF_MEMORY, "size=%zu: %s allows at most %llu bytes in one buffer", size,
                    gpu->base.info.name, (unsigned long long)largest_buffer(&gpu->hardware, staging));
    const bool sparse = size > gpu->hardware.largest_allocation;
    const VkBufferCreateInfo buffer = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .flags = sparse ? VK_BUFFER_CREATE_SPARSE_BINDING_BIT : 0,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | (gpu->bindings ? 0 : VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)};
    TRY(VK(vk, CreateBuffer, gpu->device, &buffer, NULL, &allocation->buffer));

    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(gpu->device, allocation->buffer, &needs);
    const int type = choose_memory_type(gpu, needs.memoryTypeBits, staging);
    TRY(sparse ? back_with_pieces(gpu, &needs, type, allocation) : allocate_piece(gpu, needs.size, type, allocation));
    if (!sparse) TRY(VK(vk, BindBufferMemory, gpu->device, allocation->buffer, allocation->pieces[0], 0));
    const VkBufferDeviceAddressInfo which = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = allocation->buffer};
    if (gpu->bindings)
        TRY(lt_vk_invent_address(gpu, allocation->buffer, size, &allocation->address));
    else
        allocation->address = vk->GetBufferDeviceAddress(gpu->device, &which);
    return staging ? VK(vk, MapMemory, gpu->device, allocation->pieces[0], 0, VK_WHOLE_SIZE, 0, &allocation->mapped)
                   : lt_ok();
}

void lt_vk_allocation_free(const struct gpu *gpu, struct allocation *allocation) {
    if (gpu->bindings && allocation->address) lt_vk_retire_address(gpu, allocation->address);
    gpu->vk.DestroyBuffer(gpu->device, allocation->buffer, NULL);
    for (uint32_t i = 0; i < allocation->piece_count; i++) gpu->vk.FreeMemory(gpu->device, allocation->pieces[i], NULL);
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
