/* Lathe on an application's own CUDA streams and memory. A device such as "cuda:0" works in that GPU's primary context,
 * which is the one that the CUDA runtime and PyTorch use. Only a library that was built with CUDA has these functions.
 */
#ifndef LATHE_CUDA_H
#define LATHE_CUDA_H

#include "lathe.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What both cudaStream_t and CUstream point to. */
struct CUstream_st;

/* Lends the device `size` bytes of its own memory, from cudaMalloc or the like, with no copy. */
LATHE_API lathe_status lathe_cuda_buffer_wrap(struct lathe_device *device, void *data, size_t size,
                                              struct lathe_buffer **buffer);

/* Like lathe_run, but on your stream, which may be NULL or be capturing a graph. It only launches kernels, so the
 * wrappers in `args` may be destroyed as soon as it returns. */
LATHE_API lathe_status lathe_cuda_run(struct CUstream_st *stream, const struct lathe_plan *plan,
                                      const struct lathe_args *args);

#ifdef __cplusplus
}
#endif
#endif
