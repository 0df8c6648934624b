/* An open CUDA device. */
#ifndef LATHE_CUDA_GPU_H
#define LATHE_CUDA_GPU_H

#include "cuda/driver.h"
#include "device/device.h"

enum { MAX_MODULES = 12 };

struct cuda_gpu {
    struct lathe_device base;
    struct driver driver;
    CUdevice device;
    CUcontext context;
    CUmodule modules[MAX_MODULES];
    struct blas *blas; /* NULL until a plan has needed it */
    int block_shared_bytes, core_shared_bytes;
};

static inline struct cuda_gpu *cuda_gpu_of(struct lathe_device *device) { return (struct cuda_gpu *)device; }

static inline bool device_has(const struct lathe_device *device, uint32_t feature) {
    return device->info.features & feature;
}

/* Whether it runs the kernels that were built for Hopper, with wgmma, bulk copies and dependent launch. */
static inline bool runs_hopper_code(const struct lathe_device *device) {
    return device_has(device, LATHE_FEATURE_COOPMAT2);
}

/* Evaluates a call in the device's context, and leaves the thread with the context that it had. */
#define IN_CONTEXT(gpu, call)                                                                                          \
    __extension__({                                                                                                    \
        const bool entered_ = (gpu)->driver.CtxPushCurrent((gpu)->context) == CUDA_SUCCESS;                            \
        const __auto_type result_ = (call);                                                                            \
        if (entered_) (gpu)->driver.CtxPopCurrent(&(CUcontext){0});                                                    \
        result_;                                                                                                       \
    })

/* Calls the driver for a device, and gives the result as a status. */
#define CU(gpu, name, ...) cu_status(&(gpu)->driver, IN_CONTEXT(gpu, (gpu)->driver.name(__VA_ARGS__)), #name)

#endif
