/* An open Vulkan device. */
#ifndef LATHE_VULKAN_GPU_H
#define LATHE_VULKAN_GPU_H

#include "device/device.h"
#include "vulkan/hardware.h"

#include <pthread.h>

enum { MAX_SUBGROUP = 128, MAX_LANE_ELEMENTS = 64, PIPELINE_BUCKETS = 1024 };

/* Which element of a matrix each lane of a subgroup holds. That is the driver's choice, so it is asked at run time.
 * Operands stored in this order load with one wide read for each lane, and no shuffling. */
struct lane_order {
    uint32_t weight_elements, input_elements; /* for each lane, of the left and of the right operand */
    /* row * matrix_k + k of the left operand, for [lane][element] */
    uint8_t weight[MAX_SUBGROUP][MAX_LANE_ELEMENTS];
    /* The driver numbers a lane's four words row by row, but the instruction wants its registers k by k. Storing the
     * middle two crossed lets one load fill them with no moves. */
    bool crossed;
};

struct gpu {
    struct lathe_device base;
    struct vulkan vk;
    struct hardware hardware;
    struct lane_order lanes; /* with LATHE_FEATURE_COOPMAT */
    VkDevice device;
    bool adopted;              /* the instance and the device are an application's */
    VkPipelineLayout layout;   /* of every kernel */
    struct bindings *bindings; /* NULL with LATHE_FEATURE_ADDRESS, and then kernels take only push constants */

    pthread_mutex_t queue_lock;
    VkQueue queue;

    pthread_mutex_t pipelines_lock;
    struct module *modules;
    struct pipeline *pipelines[PIPELINE_BUCKETS];
};

static inline struct gpu *gpu_of(struct lathe_device *device) { return (struct gpu *)device; }
static inline bool gpu_has(const struct gpu *gpu, enum lathe_feature feature) {
    return gpu->base.info.features & feature;
}

#endif
