#include "vulkan/bindings.h"

#include "base/arith.h"
#include "vulkan/memory.h"

#include <stdlib.h>
#include <string.h>

/* An invented address is a buffer's number above an offset. Number 0 is taken first, by the placeholder, so that an
 * operand which a problem lacks is a valid descriptor too. */
enum { NUMBER_SHIFT = 44, MAX_BUFFERS = 1 << 16 };
enum { SETS_IN_POOL = 128 };

struct bindings {
    VkDescriptorSetLayout layout;
    struct allocation placeholder;
    pthread_mutex_t lock; /* for numbering; an entry stays as it is while its buffer is in use */
    struct {
        VkBuffer handle;
        uint64_t size;
    } buffers[MAX_BUFFERS];
};

struct descriptor_sets {
    VkDescriptorPool pool;
    VkDescriptorSet all[SETS_IN_POOL];
    uint32_t used;
    struct descriptor_sets *full; /* earlier pools of a long recording */
};

static int64_t largest_range(const struct gpu *gpu) {
    return min64(gpu->hardware.limits.maxStorageBufferRange, 1 << OFFSET_BITS) / 16 * 16;
}

lathe_status lt_vk_bindings_open(struct gpu *gpu, VkPipelineLayoutCreateInfo *layout) {
    struct bindings *bindings = gpu->bindings = calloc(1, sizeof *bindings);
    if (!bindings) return lt_out_of_memory();
    pthread_mutex_init(&bindings->lock, NULL);
    gpu->base.largest_operand = largest_range(gpu) - BUFFER_ALIGNMENT; /* a range starts before its operand */
    VkDescriptorSetLayoutBinding operands[OPERANDS];
    for (uint32_t i = 0; i < OPERANDS; i++)
        operands[i] =
            (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                  .bindingCount = OPERANDS, .pBindings = operands};
    TRY(VK(&gpu->vk, CreateDescriptorSetLayout, gpu->device, &info, NULL, &bindings->layout));
    layout->setLayoutCount = 1;
    layout->pSetLayouts = &bindings->layout;
    return lt_vk_allocation_create(gpu, BUFFER_ALIGNMENT, false, &bindings->placeholder);
}

void lt_vk_bindings_close(struct gpu *gpu) {
    struct bindings *bindings = gpu->bindings;
    if (!bindings) return;
    lt_vk_allocation_free(gpu, &bindings->placeholder);
    gpu->vk.DestroyDescriptorSetLayout(gpu->device, bindings->layout, NULL);
    pthread_mutex_destroy(&bindings->lock);
    free(bindings);
}

lathe_status lt_vk_invent_address(const struct gpu *gpu, VkBuffer buffer, uint64_t size, uint64_t *address) {
    struct bindings *bindings = gpu->bindings;
    pthread_mutex_lock(&bindings->lock);
    uint64_t number = 0;
    while (number < MAX_BUFFERS && bindings->buffers[number].handle) number++;
    if (number < MAX_BUFFERS) {
        bindings->buffers[number].handle = buffer;
        bindings->buffers[number].size = size;
        *address = number << NUMBER_SHIFT;
    }
    pthread_mutex_unlock(&bindings->lock);
    if (number < MAX_BUFFERS) return lt_ok();
    return FAIL(LATHE_OUT_OF_MEMORY, "%s allows at most %d buffers", gpu->base.info.name, MAX_BUFFERS);
}

void lt_vk_retire_address(const struct gpu *gpu, uint64_t address) {
    pthread_mutex_lock(&gpu->bindings->lock);
    gpu->bindings->buffers[address >> NUMBER_SHIFT].handle = VK_NULL_HANDLE;
    pthread_mutex_unlock(&gpu->bindings->lock);
}

static lathe_status fill_pool(const struct gpu *gpu, struct descriptor_sets *sets) {
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, SETS_IN_POOL * OPERANDS};
    const VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = SETS_IN_POOL,
                                             .poolSizeCount = 1, .pPoolSizes = &size};
    TRY(VK(&gpu->vk, CreateDescriptorPool, gpu->device, &pool, NULL, &sets->pool));
    VkDescriptorSetLayout layouts[SETS_IN_POOL];
    for (int i = 0; i < SETS_IN_POOL; i++) layouts[i] = gpu->bindings->layout;
    const VkDescriptorSetAllocateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, sets->pool,
                                              SETS_IN_POOL, layouts};
    return VK(&gpu->vk, AllocateDescriptorSets, gpu->device, &info, sets->all);
}

static lathe_status add_pool(const struct gpu *gpu, struct descriptor_sets **sets) {
    struct descriptor_sets *made = calloc(1, sizeof *made);
    if (!made) return lt_out_of_memory();
    const lathe_status status = fill_pool(gpu, made);
    if (status.code) {
        lt_vk_sets_destroy(gpu, made);
    } else {
        made->full = *sets;
        *sets = made;
    }
    return status;
}

void lt_vk_sets_reuse(struct descriptor_sets *sets) {
    if (sets) sets->used = 0;
}

void lt_vk_sets_destroy(const struct gpu *gpu, struct descriptor_sets *sets) {
    for (struct descriptor_sets *next; sets; sets = next) {
        next = sets->full;
        gpu->vk.DestroyDescriptorPool(gpu->device, sets->pool, NULL);
        free(sets);
    }
}

/* From an aligned place at or before the address, as far as the buffer and the device allow. */
static VkDescriptorBufferInfo range_around(const struct gpu *gpu, uint64_t address) {
    const uint64_t number = address >> NUMBER_SHIFT, offset = address - (number << NUMBER_SHIFT);
    const uint64_t start = number ? offset / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT : 0;
    const int64_t rest = (int64_t)(gpu->bindings->buffers[number].size - start);
    return (VkDescriptorBufferInfo){gpu->bindings->buffers[number].handle, start, min64(rest, largest_range(gpu))};
}

lathe_status lt_vk_bind_arguments(const struct gpu *gpu, VkCommandBuffer commands, const struct arguments *arguments,
                                  struct descriptor_sets **sets) {
    static const uint32_t tags[OPERANDS] = {TAG_X_OR_Y, TAG_W, TAG_X_OR_Y, TAG_RESIDUAL, TAG_EXTRA};
    const uint64_t addresses[OPERANDS] = {arguments->x, arguments->w, arguments->y, arguments->residual,
                                          arguments->extra};
    _Static_assert(offsetof(struct arguments, first_workgroup) == sizeof addresses, "the addresses come first");
    uint32_t words[sizeof *arguments / sizeof(uint32_t) - OPERANDS];
    memcpy(words + OPERANDS, (const char *)arguments + sizeof addresses, sizeof *arguments - sizeof addresses);
    VkDescriptorBufferInfo ranges[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        ranges[i] = range_around(gpu, addresses[i]);
        words[i] = addresses[i] ? tags[i] << OFFSET_BITS | addresses[i] % BUFFER_ALIGNMENT : 0;
    }

    if (!*sets || (*sets)->used == SETS_IN_POOL) TRY(add_pool(gpu, sets));
    VkDescriptorSet set = (*sets)->all[(*sets)->used++];
    const VkWriteDescriptorSet write = {VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = set,
                                        .descriptorCount = OPERANDS,
                                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = ranges};
    gpu->vk.UpdateDescriptorSets(gpu->device, 1, &write, 0, NULL);
    gpu->vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, gpu->layout, 0, 1, &set, 0, NULL);
    gpu->vk.CmdPushConstants(commands, gpu->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof words, words);
    return lt_ok();
}
