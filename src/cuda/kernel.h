/* Finding and launching the kernels that the build embeds. */
#ifndef LATHE_CUDA_KERNEL_H
#define LATHE_CUDA_KERNEL_H

#include "cuda/gpu.h"

struct cuda_kernel {
    CUfunction function;
    int64_t blocks, threads, shared_bytes;
};

lathe_status lt_cu_kernels_load(struct cuda_gpu *gpu);
void lt_cu_kernels_unload(struct cuda_gpu *gpu);

/* Sets the function, by its name in kernels/FILE.cu. */
lathe_status lt_cu_find(struct lathe_device *device, const char *file, const char *name, struct cuda_kernel *kernel);

/* `arguments` is the kernel's one parameter, and is copied. */
lathe_status lt_cu_launch(struct lathe_stream *stream, const struct cuda_kernel *kernel, const void *arguments);

#endif
