/* The part of cuBLASLt that Lathe calls: transposed f16 times f16, into f32. */
#include "driver.h"
#include "machine.h"

#include <cstring>

#pragma GCC visibility push(default)
extern "C" {
#include "cuda/blas_abi.h"
}
#pragma GCC visibility pop

namespace {

/* A description holds its attributes by their numbers, and then these. */
enum { ROWS = 32, COLUMNS, PITCH, TYPE };
enum { INVALID_VALUE = 7, MATRIX_ALIGNMENT = 16, WORKSPACE_ALIGNMENT = 256 };

int set(blas_description *description, int attribute, const void *value, size_t size) {
    memcpy(&description->opaque[attribute], value, size);
    return 0;
}

int clear(blas_description *description) {
    *description = {};
    return 0;
}

template <class T> T *column(CUdeviceptr matrix, const blas_description &layout, uint64_t batch, uint64_t index) {
    const uint64_t *of = layout.opaque,
                   address = matrix + (batch * of[BLAS_BATCH_STRIDE] + index * of[PITCH]) * sizeof(T);
    if (address % MATRIX_ALIGNMENT) emulator::fault("a misaligned matrix");
    return (T *)memory(address, of[ROWS] * sizeof(T));
}

} // namespace

size_t cublasLtGetVersion() { return 1; }
const char *cublasLtGetStatusString(int) { return "an emulated error"; }
int cublasLtCreate(void **handle) {
    return enqueue(nullptr, [=] { *handle = handle; });
}
int cublasLtDestroy(void *) { return 0; }

int cublasLtMatrixLayoutInit_internal(blas_description *layout, size_t, int type, uint64_t rows, uint64_t columns,
                                      int64_t pitch) {
    clear(layout);
    const uint64_t shape[] = {rows, columns, (uint64_t)pitch, (uint64_t)type};
    return set(layout, ROWS, shape, sizeof shape);
}

int cublasLtMatmulDescInit_internal(blas_description *product, size_t, int, int) { return clear(product); }
int cublasLtMatmulPreferenceInit_internal(blas_description *preference, size_t) { return clear(preference); }

#define SETTER(kind)                                                                                                   \
    int cublasLt##kind##SetAttribute(blas_description *description, int attribute, const void *value, size_t size) {   \
        return set(description, attribute, value, size);                                                               \
    }
SETTER(MatrixLayout)
SETTER(MatmulDesc)
SETTER(MatmulPreference)

int cublasLtMatmulAlgoGetHeuristic(void *, blas_described product, blas_described a, blas_described b, blas_described,
                                   blas_described d, blas_described, int, blas_proposal *, int *count) {
    *count = product->opaque[BLAS_OPERATION_ON_A] == BLAS_TRANSPOSE && a->opaque[TYPE] == BLAS_F16 &&
             b->opaque[TYPE] == BLAS_F16 && d->opaque[TYPE] == BLAS_F32;
    const bool fit = a->opaque[ROWS] == b->opaque[ROWS] && a->opaque[COLUMNS] == d->opaque[ROWS] &&
                     b->opaque[COLUMNS] == d->opaque[COLUMNS];
    return fit ? 0 : INVALID_VALUE;
}

int cublasLtMatmul(void *, blas_described, const float *, CUdeviceptr a, blas_described of_a, CUdeviceptr b,
                   blas_described of_b, const float *, CUdeviceptr, blas_described, CUdeviceptr d, blas_described of_d,
                   const void *, CUdeviceptr workspace, size_t workspace_bytes, CUstream stream) {
    if (workspace % WORKSPACE_ALIGNMENT) return INVALID_VALUE;
    return enqueue(stream, [=, of_a = *of_a, of_b = *of_b, of_d = *of_d] {
        memset(memory(workspace, workspace_bytes), 0xff, workspace_bytes);
        for (uint64_t batch = 0; batch < of_d.opaque[BLAS_BATCH_COUNT]; batch++)
            for (uint64_t j = 0; j < of_d.opaque[COLUMNS]; j++) {
                float *sums = column<float>(d, of_d, batch, j);
                const uint16_t *right = column<uint16_t>(b, of_b, batch, j);
                for (uint64_t i = 0; i < of_d.opaque[ROWS]; i++) {
                    const uint16_t *left = column<uint16_t>(a, of_a, batch, i);
                    sums[i] = 0;
                    for (uint64_t k = 0; k < of_a.opaque[ROWS]; k++)
                        sums[i] += emulator::f16_values[left[k]] * emulator::f16_values[right[k]];
                }
            }
    });
}
