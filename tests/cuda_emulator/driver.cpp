/* The part of libcuda.so.1 that Lathe calls, over the emulated GPU. A stream runs its work at once, unless it is being
 * captured. With EMULATED_CUDA=none there is no device, with =old an old driver, and with =turing an old GPU. */
#include "driver.h"

#include "machine.h"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <mutex>
#include <utility>
#include <vector>

extern "C" {
#include "cuda/kernels/arguments.h"
}

using Clock = std::chrono::steady_clock;

struct CUgraph_st {
    std::vector<std::function<void()>> launches;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
    CUgraph_st *captured;
};
struct CUevent_st {
    Clock::time_point time;
};

namespace {

constexpr int CORES = 2, SHARED_BYTES = (HOPPER ? 227 : 99) << 10;

std::mutex device;
thread_local int contexts_entered;

bool pretends(const char *what) {
    const char *given = getenv("EMULATED_CUDA");
    return given && !strcmp(given, what);
}

template <class Work> CUresult in_context(Work work) {
    if (!contexts_entered) return CUDA_ERROR_INVALID_CONTEXT;
    const std::lock_guard<std::mutex> lock(device);
    work();
    return CUDA_SUCCESS;
}

template <class T> CUresult give(T *to, T value) {
    *to = value;
    return CUDA_SUCCESS;
}

/* A real driver reads this from the module. */
size_t argument_bytes(const char *name) {
    const std::pair<const char *, size_t> prefixes[] = {
        {"tile", sizeof(tile_arguments)},         {"direct", sizeof(direct_arguments)},
        {"unrolled", sizeof(unrolled_arguments)}, {"matvec", sizeof(matvec_arguments)},
        {"columns", sizeof(columns_arguments)},   {"rows", sizeof(rows_arguments)},
        {"map", sizeof(map_arguments)},           {"normalise", sizeof(map_arguments)},
        {"unscale", sizeof(unscale_arguments)},   {"finish", sizeof(finish_arguments)},
        {"col2im", sizeof(col2im_arguments)},     {"boxes", sizeof(box_arguments)},
        {"strips", sizeof(strip_arguments)},      {"gather", sizeof(gather_arguments)},
        {"decoding", sizeof(decoding_arguments)}};
    for (const auto &[prefix, bytes] : prefixes)
        if (!strncmp(name, prefix, strlen(prefix))) return bytes;
    return sizeof(probe_arguments);
}

Dl_info symbol_at(const void *address) {
    Dl_info info;
    dladdr(address, &info);
    return info;
}

} // namespace

void *memory(CUdeviceptr address, size_t size) {
    if (!emulator::is_allocated(address, size)) emulator::fault("a range outside every allocation");
    return (void *)address;
}

CUresult enqueue(CUstream stream, const std::function<void()> &work) {
    if (!stream || !stream->captured) return in_context(work);
    return in_context([&] { stream->captured->launches.push_back(work); });
}

CUresult cuInit(unsigned) { return pretends("none") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return give(version, pretends("old") ? 11080 : CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char **text) { return give(text, "an emulated error"); }
CUresult cuDeviceGetCount(int *count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice *found, int ordinal) { return give(found, ordinal); }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return give(bytes, (size_t)1 << 30); }

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    strncpy(name, HOPPER ? "Emulated Hopper" : "Emulated Ampere", size);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice) {
    switch (name) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, pretends("turing") ? 7 : HOPPER ? 9 : 8);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, 0);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, CORES);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return give(value, 64 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, SHARED_BYTES);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return give(value, SHARED_BYTES + 1024);
    default: return CUDA_ERROR_INVALID_VALUE;
    }
}

/* ---- Contexts and memory ---- */

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return give(context, (CUcontext)&device); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return give(&contexts_entered, contexts_entered + 1); }
CUresult cuCtxPopCurrent(CUcontext *) { return give(&contexts_entered, contexts_entered - 1); }

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    const CUresult result = in_context([&] { *address = (uintptr_t)emulator::allocate(size); });
    return result || *address ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
    return in_context([&] { emulator::release((void *)address); });
}

CUresult cuPointerGetAttribute(void *ordinal, CUpointer_attribute, CUdeviceptr address) {
    const std::lock_guard<std::mutex> lock(device);
    return emulator::is_allocated(address, 1) ? give((int *)ordinal, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream) {
    return in_context([&] { memcpy(memory(to, size), from, size); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream) {
    return in_context([&] { memcpy(to, memory(from, size), size); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
    return in_context([&] { memcpy(memory(to, size), memory(from, size), size); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, CUstream) {
    return in_context([&] { std::fill_n((unsigned *)memory(to, 4 * count), count, word); });
}

/* ---- Kernels, which are this library's own functions ---- */

CUresult cuModuleLoadData(CUmodule *module, const void *) {
    return in_context([&] { *module = (CUmodule)dlopen(symbol_at(&device).dli_fname, RTLD_NOW); });
}

CUresult cuModuleUnload(CUmodule module) {
    return in_context([&] { dlclose(module); });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)dlsym(module, name);
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int bytes) {
    return bytes <= SHARED_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *given, CUfunction function, void **parameters, void **) {
    const CUlaunchConfig config = *given;
    if (!config.gridDimX || config.gridDimX > INT32_MAX || !config.blockDimX || config.blockDimX > 1024 ||
        config.sharedMemBytes > SHARED_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    const char *first = (const char *)parameters[0];
    const std::vector<char> arguments(first, first + argument_bytes(symbol_at(function).dli_sname));
    return enqueue(config.hStream, [=] {
        emulator::run((emulator::Kernel)function, arguments.data(), config.gridDimX, config.blockDimX,
                      config.sharedMemBytes);
    });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
    if (type != CU_TENSOR_MAP_DATA_TYPE_UINT16 || rank != 4 || swizzle != CU_TENSOR_MAP_SWIZZLE_128B || box[0] != 64)
        return CUDA_ERROR_NOT_SUPPORTED;
    emulator::Tensor tensor = {(uintptr_t)address};
    bool is_valid = (uintptr_t)map % 64 == 0 && tensor.address % 16 == 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        tensor.size[axis] = sizes[axis];
        tensor.stride[axis] = axis ? strides[axis - 1] : 2;
        tensor.box[axis] = box[axis];
        is_valid &= sizes[axis] && box[axis] && box[axis] <= 256 && (!axis || tensor.stride[axis] % 16 == 0);
    }
    memcpy(map, &tensor, sizeof tensor);
    return is_valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Streams, graphs and events ---- */

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    return in_context([&] { *stream = new CUstream_st(); });
}

CUresult cuStreamDestroy(CUstream stream) {
    return in_context([&] { delete stream; });
}

CUresult cuStreamSynchronize(CUstream stream) {
    return stream && stream->captured ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : in_context([] {});
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    return in_context([&] { stream->captured = new CUgraph_st; });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    return in_context([&] { *graph = std::exchange(stream->captured, nullptr); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *runnable, CUgraph graph, unsigned long long) {
    return in_context([&] { *runnable = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphDestroy(CUgraph graph) {
    return in_context([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
    return in_context([&] { delete graph; });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
    return in_context([&] {
        for (const auto &launch : graph->launches) launch();
    });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    return in_context([&] { *event = new CUevent_st; });
}

CUresult cuEventDestroy(CUevent event) {
    return in_context([&] { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream) {
    return in_context([&] { event->time = Clock::now(); });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    return give(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}
