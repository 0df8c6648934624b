/* Listing, opening and closing devices, and their memory. */
#include "cuda/backend.h"

#include "base/arith.h"
#include "cuda/blas.h"
#include "cuda/kernel.h"
#include "cuda/kernels/arguments.h"
#include "cuda/probe.h"
#include "cuda/solvers/table.h"
#include "cuda/stream.h"

#include <stdlib.h>

enum { AMPERE = 8, HOPPER = 9 };

/* LATHE_UNSUPPORTED for a GPU that is too old. */
static lathe_status describe(struct cuda_gpu *gpu, int index, uint32_t without) {
    const struct driver *driver = &gpu->driver;
    struct lathe_device_info *info = &gpu->base.info;
    int major, minor, cores, cache_bytes;
    size_t memory_bytes;
    const struct {
        CUdevice_attribute name;
        int *value;
    } attributes[] = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
                      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &cores},
                      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes},
                      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->block_shared_bytes},
                      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &gpu->core_shared_bytes}};
    TRY(DRIVER(driver, DeviceGet, &gpu->device, index));
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        TRY(DRIVER(driver, DeviceGetAttribute, attributes[i].value, attributes[i].name, gpu->device));
    TRY(DRIVER(driver, DeviceTotalMem, &memory_bytes, gpu->device));

    const uint32_t features =
        LATHE_FEATURE_COOPMAT | LATHE_FEATURE_DOT | LATHE_FEATURE_F16 | (major == HOPPER ? LATHE_FEATURE_COOPMAT2 : 0);
    *info = (struct lathe_device_info){
        .features = features & ~without, .cores = cores, .subgroup_size = WARP, .memory_bytes = memory_bytes};
    gpu->base.cache_bytes = cache_bytes;
    TRY(DRIVER(driver, DeviceGetName, info->description, sizeof info->description, gpu->device));
    (void)snprintf(info->name, sizeof info->name, "cuda:%d", index);
    (void)snprintf(info->driver, sizeof info->driver, "CUDA %d.%d", driver->version / 1000, driver->version / 10 % 100);
    if (major >= AMPERE) return lt_ok();
    return FAIL(LATHE_UNSUPPORTED, "%s (%s) has compute capability %d.%d, and the kernels need %d.0", info->name,
                info->description, major, minor, AMPERE);
}

static lathe_status enumerate(struct driver *driver, int *count) {
    *count = 0;
    TRY(lt_cu_load(driver));
    return DRIVER(driver, DeviceGetCount, count);
}

/* A broken driver or GPU lists nothing, and must not keep the other back ends' devices from being listed. */
static lathe_status list(struct lathe_device_info *infos, size_t capacity, size_t *count) {
    struct cuda_gpu gpu = {0};
    int present;
    *count = 0;
    if (enumerate(&gpu.driver, &present).code) present = 0;
    for (int index = 0; index < present; index++) {
        if (describe(&gpu, index, 0).code) continue;
        if (*count < capacity) infos[*count] = gpu.base.info;
        ++*count;
    }
    lt_cu_unload(&gpu.driver);
    return lt_ok();
}

static lathe_status start(struct cuda_gpu *gpu, int index, uint32_t without) {
    int present;
    TRY(enumerate(&gpu->driver, &present));
    if (max64(index, 0) >= present)
        return FAIL(index < 0 ? LATHE_UNSUPPORTED : LATHE_BAD_ARGUMENT, "device=cuda:%d: there are %d CUDA devices",
                    (int)max64(index, 0), present);
    TRY(describe(gpu, (int)max64(index, 0), without)); /* the driver puts the most capable first */
    TRY(DRIVER(&gpu->driver, DevicePrimaryCtxRetain, &gpu->context, gpu->device));
    return lt_cu_kernels_load(gpu);
}

static void close_gpu(struct lathe_device *device) {
    struct cuda_gpu *gpu = cuda_gpu_of(device);
    if (gpu->context) {
        lt_cu_blas_close(device);
        lt_cu_kernels_unload(gpu);
        gpu->driver.DevicePrimaryCtxRelease(gpu->device);
    }
    lt_cu_unload(&gpu->driver);
    free(gpu);
}

static lathe_status open_gpu(int index, const struct lathe_device_options *options, struct lathe_device **device) {
    struct cuda_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return lt_out_of_memory();
    gpu->base.backend = &lt_cuda_backend;
    gpu->base.solvers = lt_cu_solvers;
    const lathe_status status = start(gpu, index, options->without);
    if (status.code)
        close_gpu(&gpu->base);
    else
        *device = &gpu->base;
    return status;
}

static lathe_status allocate(struct lathe_buffer *buffer) {
    CUdeviceptr address;
    TRY(CU(cuda_gpu_of(buffer->device), MemAlloc, &address, buffer->size));
    buffer->address = address;
    return lt_ok();
}

static void release(struct lathe_buffer *buffer) { (void)CU(cuda_gpu_of(buffer->device), MemFree, buffer->address); }

/* There is no barrier, since every kernel waits for the one before; and no pulse, since an open context holds the clock
 * up. */
const struct backend lt_cuda_backend = {
    .name = "cuda",
    .list = list,
    .open = open_gpu,
    .close = close_gpu,
    .probe = lt_cu_probe,
    .allocate = allocate,
    .release = release,
    .stream_create = lt_cu_stream_create,
    .stream_destroy = lt_cu_stream_destroy,
    .wait = lt_cu_wait,
    .write = lt_cu_write,
    .read = lt_cu_read,
    .copy = lt_cu_copy,
    .poison = lt_cu_poison,
    .record = lt_cu_record,
    .seal = lt_cu_seal,
    .replay = lt_cu_replay,
    .elapsed = lt_cu_elapsed,
};
