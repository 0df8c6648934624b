#include "vulkan/pipeline.h"

#include "base/arith.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

struct pipeline {
    struct pipeline *next;
    const struct shader *shader;
    struct constants constants;
    VkPipeline handle;
};

static const VkSpecializationMapEntry entries[] = {
#define NUMBER(id, name) {id, offsetof(struct constants, name), sizeof(uint32_t)},
#define FLAG NUMBER
#include "vulkan/shaders/constants.h"
#undef NUMBER
#undef FLAG
};

static lathe_status compile(const struct gpu *gpu, struct pipeline *pipeline) {
    const struct vulkan *vk = &gpu->vk;
    const VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = pipeline->shader->bytes, .pCode = pipeline->shader->words};
    VkShaderModule module;
    TRY(VK(vk, CreateShaderModule, gpu->device, &code, NULL, &module));

    const uint32_t lanes = gpu->base.info.subgroup_size;
    const bool whole_subgroups = gpu->hardware.fixes_subgroup_size && pipeline->constants.THREADS % lanes == 0;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, .requiredSubgroupSize = lanes};
    const VkSpecializationInfo values = {COUNT_OF(entries), entries, sizeof pipeline->constants, &pipeline->constants};
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = gpu->layout,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, whole_subgroups ? &subgroup : NULL,
                  whole_subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &values}};
    const lathe_status status = VK(vk, CreateComputePipelines, gpu->device, NULL, 1, &info, NULL, &pipeline->handle);
    vk->DestroyShaderModule(gpu->device, module, NULL);
    return status;
}

static struct pipeline **bucket_of(struct gpu *gpu, const struct constants *constants) {
    uint32_t words[COUNT_OF(entries)];
    memcpy(words, constants, sizeof words);
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++) hash = random_bits(hash, words[i]);
    return &gpu->pipelines[hash % PIPELINE_BUCKETS];
}

lathe_status lt_vk_pipeline(struct gpu *gpu, const struct shader *shader, const struct constants *constants,
                            VkPipeline *pipeline) {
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

void lt_vk_pipelines_destroy(struct gpu *gpu) {
    for (size_t b = 0; b < PIPELINE_BUCKETS; b++)
        while (gpu->pipelines[b]) {
            struct pipeline *entry = gpu->pipelines[b];
            gpu->pipelines[b] = entry->next;
            gpu->vk.DestroyPipeline(gpu->device, entry->handle, NULL);
            free(entry);
        }
}
