/* The functions of lathe/cuda.h. */
#include "cuda/backend.h"
#include "cuda/stream.h"
#include "plan/solver.h"

#include <lathe/cuda.h>

static lathe_status require_cuda(const struct lathe_device *device) {
    if (device->backend == &lt_cuda_backend) return lt_ok();
    return FAIL(LATHE_BAD_ARGUMENT, "device=%s: it is not a CUDA device", device->info.name);
}

/* A kernel that met any other address would take the whole context down. */
static bool is_on_device(const struct cuda_gpu *gpu, CUdeviceptr address) {
    int ordinal;
    CUdevice owner;
    return !CU(gpu, PointerGetAttribute, &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address).code &&
           !DRIVER(&gpu->driver, DeviceGet, &owner, ordinal).code && owner == gpu->device;
}

lathe_status lathe_cuda_buffer_wrap(struct lathe_device *device, void *data, size_t size,
                                    struct lathe_buffer **buffer) {
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    if (size) REQUIRE(data);
    TRY(require_cuda(device));
    const struct cuda_gpu *gpu = cuda_gpu_of(device);
    const uintptr_t first = (uintptr_t)data, last = first + size - 1;
    if (size && (last < first || !is_on_device(gpu, first) || !is_on_device(gpu, last)))
        return FAIL(LATHE_BAD_ARGUMENT, "data=%p with size=%zu: that is not memory of %s", data, size,
                    device->info.name);
    return lathe_buffer_view(&(struct lathe_buffer){.device = device, .address = first, .size = size}, 0, size, buffer);
}

lathe_status lathe_cuda_run(struct CUstream_st *stream, const struct lathe_plan *plan, const struct lathe_args *args) {
    REQUIRE(plan);
    TRY(require_cuda(plan->task.device));
    struct cuda_stream borrowed = {.base.device = plan->task.device, .handle = stream};
    return lathe_run(&borrowed.base, plan, args);
}
