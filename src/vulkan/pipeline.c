#include "vulkan/pipeline.h"

#include "base/arith.h"
#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

/* A shader, as the driver has it. Handing it over again for each pipeline would be much of a warm plan's time. */
struct module {
    struct module *next;
    const struct shader *shader;
    VkShaderModule handle;
    uint64_t hash;
};

struct pipeline {
    struct pipeline *next;
    const struct shader *shader;
    struct constants constants;
    VkPipeline handle;
    uint64_t identity;
};

static const VkSpecializationMapEntry entries[] = {
#define NUMBER(id, name) {id, offsetof(struct constants, name), sizeof(uint32_t)},
#define FLAG NUMBER
#include "vulkan/shaders/constants.h"
#undef NUMBER
#undef FLAG
};

/* Under the lock. */
static lathe_status obtain_module(struct gpu *gpu, const struct shader *shader, struct module *module) {
    for (const struct module *known = gpu->modules; known; known = known->next)
        if (known->shader == shader) {
            *module = *known;
            return lt_ok();
        }
    *module = (struct module){gpu->modules, shader, .hash = lt_hash(0, shader->words, shader->bytes)};
    const VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = shader->bytes,
                                           .pCode = shader->words};
    TRY(VK(&gpu->vk, CreateShaderModule, gpu->device, &code, NULL, &module->handle));
    struct module *kept = malloc(sizeof *kept);
    if (!kept) {
        gpu->vk.DestroyShaderModule(gpu->device, module->handle, NULL);
        return lt_out_of_memory();
    }
    *kept = *module;
    gpu->modules = kept;
    return lt_ok();
}

static lathe_status compile(struct gpu *gpu, struct pipeline *pipeline) {
    struct module module;
    pthread_mutex_lock(&gpu->pipelines_lock);
    const lathe_status obtained = obtain_module(gpu, pipeline->shader, &module);
    pthread_mutex_unlock(&gpu->pipelines_lock);
    TRY(obtained);
    pipeline->identity = lt_hash(module.hash, &pipeline->constants, sizeof pipeline->constants);

    const uint32_t lanes = gpu->base.info.subgroup_size;
    const bool whole_subgroups = gpu->hardware.fixes_subgroup_size && pipeline->constants.THREADS % lanes == 0;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, .requiredSubgroupSize = lanes};
    const VkSpecializationInfo values = {COUNT_OF(entries), entries, sizeof pipeline->constants, &pipeline->constants};
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = gpu->layout,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, whole_subgroups ? &subgroup : NULL,
                  whole_subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module.handle, "main", &values}};
    return VK(&gpu->vk, CreateComputePipelines, gpu->device, gpu->vk.cache, 1, &info, NULL, &pipeline->handle);
}

static struct pipeline **bucket_of(struct gpu *gpu, const struct constants *constants) {
    return &gpu->pipelines[lt_hash(0, constants, sizeof *constants) % PIPELINE_BUCKETS];
}

lathe_status lt_vk_pipeline(struct gpu *gpu, const struct shader *shader, const struct constants *constants,
                            VkPipeline *pipeline) {
    if (!gpu_has(gpu, LATHE_FEATURE_ADDRESS)) shader = shader->bound;
    if (!shader) return FAIL(LATHE_UNSUPPORTED, "needs the feature address");
    struct pipeline **bucket = bucket_of(gpu, constants);
    pthread_mutex_lock(&gpu->pipelines_lock);
    struct pipeline *entry = *bucket;
    while (entry && (entry->shader != shader || memcmp(&entry->constants, constants, sizeof *constants) != 0))
        entry = entry->next;
    pthread_mutex_unlock(&gpu->pipelines_lock);
    if (!entry) {
        /* Two threads may both get here and add the same pipeline, which wastes little. */
        entry = malloc(sizeof *entry);
        if (!entry) return lt_out_of_memory();
        *entry = (struct pipeline){.shader = shader, .constants = *constants};
        const lathe_status status = compile(gpu, entry);
        if (status.code) {
            free(entry);
            return status;
        }
        pthread_mutex_lock(&gpu->pipelines_lock);
        entry->next = *bucket;
        *bucket = entry;
        pthread_mutex_unlock(&gpu->pipelines_lock);
    }
    *pipeline = entry->handle;
    return lt_ok();
}

uint64_t lt_vk_pipeline_identity(struct gpu *gpu, uint64_t pipeline) {
    uint64_t identity = 0;
    pthread_mutex_lock(&gpu->pipelines_lock);
    for (size_t b = 0; b < PIPELINE_BUCKETS && !identity; b++)
        for (const struct pipeline *entry = gpu->pipelines[b]; entry; entry = entry->next)
            if ((uint64_t)entry->handle == pipeline) identity = entry->identity;
    pthread_mutex_unlock(&gpu->pipelines_lock);
    return identity;
}

void lt_vk_pipelines_destroy(struct gpu *gpu) {
    gpu->vk.DestroyPipelineCache(gpu->device, gpu->vk.cache, NULL);
    for (size_t b = 0; b < PIPELINE_BUCKETS; b++)
        while (gpu->pipelines[b]) {
            struct pipeline *entry = gpu->pipelines[b];
            gpu->pipelines[b] = entry->next;
            gpu->vk.DestroyPipeline(gpu->device, entry->handle, NULL);
            free(entry);
        }
    for (struct module *module; (module = gpu->modules); free(module)) {
        gpu->modules = module->next;
        gpu->vk.DestroyShaderModule(gpu->device, module->handle, NULL);
    }
}

static lathe_status create_cache(const struct gpu *gpu, struct contents stored, VkPipelineCache *cache) {
    const VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = stored.size, .pInitialData = stored.data};
    VkPipelineCache made;
    TRY(VK(&gpu->vk, CreatePipelineCache, gpu->device, &info, NULL, &made));
    *cache = made;
    return lt_ok();
}

lathe_status lt_vk_import_kernels(struct lathe_device *device, struct contents stored) {
    return create_cache(gpu_of(device), stored, &gpu_of(device)->vk.cache);
}

static lathe_status merge_into(const struct gpu *gpu, VkPipelineCache both, size_t stored_size,
                               struct contents *merged) {
    size_t size;
    TRY(VK(&gpu->vk, MergePipelineCaches, gpu->device, both, 1, &gpu->vk.cache));
    TRY(VK(&gpu->vk, GetPipelineCacheData, gpu->device, both, &size, NULL));
    if (size == stored_size || !size) return lt_ok();
    *merged = (struct contents){malloc(size), size};
    if (!merged->data) return lt_out_of_memory();
    return VK(&gpu->vk, GetPipelineCacheData, gpu->device, both, &merged->size, merged->data);
}

/* Into a third cache, because other threads may be compiling into the device's own. */
lathe_status lt_vk_export_kernels(struct lathe_device *device, struct contents stored, struct contents *merged) {
    const struct gpu *gpu = gpu_of(device);
    VkPipelineCache both;
    TRY(create_cache(gpu, stored, &both));
    const lathe_status status = merge_into(gpu, both, stored.size, merged);
    gpu->vk.DestroyPipelineCache(gpu->device, both, NULL);
    return status;
}
