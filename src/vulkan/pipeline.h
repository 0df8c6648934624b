/* Compiling shaders. A device keeps every pipeline until it closes, so plans own none and equal ones share. */
#ifndef LATHE_VULKAN_PIPELINE_H
#define LATHE_VULKAN_PIPELINE_H

#include "vulkan/gpu.h"

struct shader {
    const uint32_t *words;
    size_t bytes;
    const struct shader *bound; /* the same without LATHE_FEATURE_ADDRESS, if it needs no other feature */
};

#include "vulkan/shaders.h" /* made by the build: declares a struct shader lt_shader_NAME for each */

/* Values for the specialisation constants. A shader ignores those that it does not use; leave them zero. */
struct constants {
#define NUMBER(id, name) uint32_t name;
#define FLAG(id, name) VkBool32 name;
#include "vulkan/shaders/constants.h"
#undef NUMBER
#undef FLAG
};

/* Thread-safe, and compiles outside the lock. */
lathe_status lt_vk_pipeline(struct gpu *gpu, const struct shader *shader, const struct constants *constants,
                            VkPipeline *pipeline);

/* A hash of its code and constants, which is the same in every process. */
uint64_t lt_vk_pipeline_identity(struct gpu *gpu, uint64_t pipeline);

void lt_vk_pipelines_destroy(struct gpu *gpu);

/* The entries of struct backend. */
lathe_status lt_vk_import_kernels(struct lathe_device *device, struct contents stored);
lathe_status lt_vk_export_kernels(struct lathe_device *device, struct contents stored, struct contents *merged);

#endif
