/* The little of cuBLASLt's binary interface that Lathe uses, so that building needs no more of the toolkit than nvcc.
 */
#ifndef LATHE_CUDA_BLAS_ABI_H
#define LATHE_CUDA_BLAS_ABI_H

#include <cuda.h>

enum { BLAS_OUT_OF_MEMORY = 3, BLAS_F32 = 0, BLAS_F16 = 2, BLAS_F32_SUMS = 68 };

/* The attributes of a layout, of a product and of a preference; and values for two of them. */
enum { BLAS_BATCH_COUNT = 5, BLAS_BATCH_STRIDE = 6 };
enum { BLAS_OPERATION_ON_A = 3 };
enum { BLAS_WORKSPACE_BYTES = 1, BLAS_REDUCTIONS = 3, BLAS_ALIGNMENT_OF_A = 5, BLAS_ALIGNMENT_OF_D = 8 };
enum { BLAS_TRANSPOSE = 1, BLAS_ORDERED_F32_REDUCTION = 2 };

/* A layout, a product or a preference. The library checks that this is room enough. */
struct blas_description {
    uint64_t opaque[64];
};

struct blas_proposal {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int32_t rest[6];
};

typedef const struct blas_description *blas_described;
typedef int blas_setter(struct blas_description *, int attribute, const void *value, size_t size);

size_t cublasLtGetVersion(void);
const char *cublasLtGetStatusString(int status);
int cublasLtCreate(void **handle);
int cublasLtDestroy(void *handle);
int cublasLtMatrixLayoutInit_internal(struct blas_description *layout, size_t size, int type, uint64_t rows,
                                      uint64_t columns, int64_t pitch);
int cublasLtMatmulDescInit_internal(struct blas_description *product, size_t size, int sums, int factors);
int cublasLtMatmulPreferenceInit_internal(struct blas_description *preference, size_t size);
blas_setter cublasLtMatrixLayoutSetAttribute, cublasLtMatmulDescSetAttribute, cublasLtMatmulPreferenceSetAttribute;
int cublasLtMatmulAlgoGetHeuristic(void *handle, blas_described product, blas_described a, blas_described b,
                                   blas_described c, blas_described d, blas_described preference, int most,
                                   struct blas_proposal *proposals, int *count);
int cublasLtMatmul(void *handle, blas_described product, const float *alpha, CUdeviceptr a, blas_described of_a,
                   CUdeviceptr b, blas_described of_b, const float *beta, CUdeviceptr c, blas_described of_c,
                   CUdeviceptr d, blas_described of_d, const void *algorithm, CUdeviceptr workspace,
                   size_t workspace_bytes, CUstream stream);

#endif
