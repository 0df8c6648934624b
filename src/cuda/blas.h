/* NVIDIA's cuBLASLt. It is large and slow to load, so a device opens it when the first plan asks for it. */
#ifndef LATHE_CUDA_BLAS_H
#define LATHE_CUDA_BLAS_H

#include "base/arith.h"
#include "device/device.h"

enum { BLAS_WORKSPACE_ALIGNMENT = 256, BLAS_MATRIX_ALIGNMENT = 16 };

struct gemm_side {
    int64_t lines, batch_lines; /* that count; from one batch to the next */
};

/* sums[batch][j][i] = a[batch][i] . b[batch][j], in f32, from lines of `terms` f16s. */
struct gemm {
    struct gemm_side a, b;
    int64_t terms, batches, workspace_bytes;
    uint64_t algorithm[8];
};

/* From one j of the sums to the next. */
static inline int64_t gemm_pitch(const struct gemm *gemm) { return round_up(gemm->a.lines, BLAS_MATRIX_ALIGNMENT / 4); }

struct gemm_operands {
    uint64_t a, b, sums, workspace;
};

/* Sets the algorithm to the library's first choice among those that give the same bits on every run. The fingerprint
 * is of that and the library's version. */
lathe_status lt_cu_blas_choose(struct lathe_device *device, struct gemm *gemm, uint64_t *fingerprint);
lathe_status lt_cu_blas_multiply(struct lathe_stream *stream, const struct gemm *gemm, struct gemm_operands at);
void lt_cu_blas_close(struct lathe_device *device);

#endif
