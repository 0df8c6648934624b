#include "cuda/kernel.h"

#include "base/arith.h"
#include "cuda/stream.h"

#include <string.h>

/* For each of module_files, the build defines one of hopper_modules, of machine code, and one of portable_modules,
 * which the driver compiles for its GPU. */
#include "cuda/modules.h"

_Static_assert(COUNT_OF(hopper_modules) <= MAX_MODULES, "a device holds them all");

lathe_status lt_cu_kernels_load(struct cuda_gpu *gpu) {
    const void *const *modules = runs_hopper_code(&gpu->base) ? hopper_modules : portable_modules;
    for (size_t i = 0; i < COUNT_OF(hopper_modules); i++) TRY(CU(gpu, ModuleLoadData, &gpu->modules[i], modules[i]));
    return lt_ok();
}

void lt_cu_kernels_unload(struct cuda_gpu *gpu) {
    for (size_t i = 0; i < MAX_MODULES && gpu->modules[i]; i++) (void)CU(gpu, ModuleUnload, gpu->modules[i]);
}

lathe_status lt_cu_find(struct lathe_device *device, const char *file, const char *name, struct cuda_kernel *kernel) {
    const struct cuda_gpu *gpu = cuda_gpu_of(device);
    size_t module = 0;
    while (module + 1 < COUNT_OF(module_files) && strcmp(module_files[module], file) != 0) module++;
    TRY(CU(gpu, ModuleGetFunction, &kernel->function, gpu->modules[module], name));
    return CU(gpu, FuncSetAttribute, kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              gpu->block_shared_bytes);
}

lathe_status lt_cu_launch(struct lathe_stream *stream, const struct cuda_kernel *kernel, const void *arguments) {
    CUlaunchAttribute may_start_early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                         .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {kernel->blocks,
                                   1,
                                   1,
                                   kernel->threads,
                                   1,
                                   1,
                                   kernel->shared_bytes,
                                   stream_handle(stream),
                                   &may_start_early,
                                   .numAttrs = runs_hopper_code(stream->device)};
    return CU(cuda_gpu_of(stream->device), LaunchKernelEx, &config, kernel->function, (void *[]){(void *)arguments},
              NULL);
}
