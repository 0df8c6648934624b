/* Buffers. Kernels reach them by address, so the range of a binding is no limit, except as bindings.h says. */
#ifndef LATHE_VULKAN_MEMORY_H
#define LATHE_VULKAN_MEMORY_H

#include "vulkan/gpu.h"

enum { MAX_PIECES = 128 };

struct allocation {
    VkBuffer buffer;
    VkDeviceMemory pieces[MAX_PIECES];
    uint32_t piece_count;
    uint64_t address; /* of the buffer's first byte */
    void *mapped;     /* of staging memory */
};

/* Staging memory is mapped, and cached by the host where that can be had. Free it even if this fails. */
lathe_status lt_vk_allocation_create(struct gpu *gpu, size_t size, bool staging, struct allocation *allocation);
void lt_vk_allocation_free(const struct gpu *gpu, struct allocation *allocation);

lathe_status lt_vk_allocate(struct lathe_buffer *buffer);
void lt_vk_release(struct lathe_buffer *buffer);

#endif
