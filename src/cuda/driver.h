/* The driver's entry points, found at run time so that the library starts on a machine without it. */
#ifndef LATHE_CUDA_DRIVER_H
#define LATHE_CUDA_DRIVER_H

#include "base/status.h"

#include <cuda.h>

/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(Init) X(DriverGetVersion) X(GetErrorString) \
    X(DeviceGetCount) X(DeviceGet) X(DeviceGetName) X(DeviceGetAttribute) X(DeviceTotalMem) \
    X(DevicePrimaryCtxRetain) X(DevicePrimaryCtxRelease) X(CtxPushCurrent) X(CtxPopCurrent) \
    X(ModuleLoadData) X(ModuleUnload) X(ModuleGetFunction) X(FuncSetAttribute) X(LaunchKernelEx) \
    X(MemAlloc) X(MemFree) X(MemcpyHtoDAsync) X(MemcpyDtoHAsync) X(MemcpyDtoDAsync) X(MemsetD32Async) \
    X(PointerGetAttribute) X(TensorMapEncodeTiled) \
    X(StreamCreate) X(StreamDestroy) X(StreamSynchronize) X(StreamBeginCapture) X(StreamEndCapture) \
    X(GraphInstantiateWithFlags) X(GraphDestroy) X(GraphExecDestroy) X(GraphLaunch) \
    X(EventCreate) X(EventDestroy) X(EventRecord) X(EventElapsedTime)
/* clang-format on */

struct driver {
    void *library;
    int version;
#define DECLARE(name) __typeof__(cu##name) *(name);
    DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* LATHE_UNSUPPORTED if there is no driver that can run this build's kernels. Unload it even if this fails. */
lathe_status lt_cu_load(struct driver *driver);
void lt_cu_unload(struct driver *driver);

lathe_status lt_cu_failure(const struct driver *driver, CUresult result, const char *call);

static inline lathe_status cu_status(const struct driver *driver, CUresult result, const char *call) {
    return result == CUDA_SUCCESS ? lt_ok() : lt_cu_failure(driver, result, call);
}

/* Calls a function that needs no context, and gives its result as a status. */
#define DRIVER(driver, name, ...) cu_status(driver, (driver)->name(__VA_ARGS__), #name)

/* NVIDIA's headers give many functions another name than their documented one, such as cuMemAlloc_v2. */
#define SYMBOL_OF(function) QUOTED(function)
#define QUOTED(text) #text

#endif
