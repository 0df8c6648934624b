/* Compiling shaders. A device keeps every pipeline until it closes, so plans own none and equal ones share. */
#ifndef LATHE_VULKAN_PIPELINE_H
#define LATHE_VULKAN_PIPELINE_H

#include "vulkan/gpu.h"

struct shader {
    const uint32_t *words;
    size_t bytes;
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

void lt_vk_pipelines_destroy(struct gpu *gpu);

#endif
