#include "cuda/blas.h"

#include "base/hash.h"
#include "cuda/blas_abi.h"
#include "cuda/stream.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define BLAS_FUNCTIONS(X) \
    X(GetVersion) X(GetStatusString) X(Create) X(Destroy) X(MatmulAlgoGetHeuristic) X(Matmul) \
    X(MatrixLayoutInit_internal) X(MatmulDescInit_internal) X(MatmulPreferenceInit_internal) \
    X(MatrixLayoutSetAttribute) X(MatmulDescSetAttribute) X(MatmulPreferenceSetAttribute)
/* clang-format on */

struct blas {
    void *handle;
#define DECLARE(name) __typeof__(cublasLt##name) *(name);
    BLAS_FUNCTIONS(DECLARE)
#undef DECLARE
};

static lathe_status blas_status(const struct blas *blas, int result, const char *call) {
    if (!result) return lt_ok();
    return FAIL(result == BLAS_OUT_OF_MEMORY ? LATHE_OUT_OF_MEMORY : LATHE_UNSUPPORTED, "cublasLt%s: %s", call,
                blas->GetStatusString(result));
}

#define BLAS(gpu, name, ...) blas_status((gpu)->blas, IN_CONTEXT(gpu, (gpu)->blas->name(__VA_ARGS__)), #name)
#define SET(gpu, kind, description, attribute, type, value)                                                            \
    BLAS(gpu, kind##SetAttribute, description, attribute, &(type){value}, sizeof(type))

/* The library stays loaded, as the driver does. */
static lathe_status start(struct cuda_gpu *gpu) {
    char file[32];
    (void)snprintf(file, sizeof file, "libcublasLt.so.%d", CUDA_VERSION / 1000);
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    struct blas found = {0};
    bool complete = library != NULL;
#define FIND(name) complete = complete && (found.name = dlsym(library, "cublasLt" #name));
    BLAS_FUNCTIONS(FIND)
#undef FIND
    if (!complete) return FAIL(LATHE_UNSUPPORTED, "%s is not installed", file);
    struct blas *blas = malloc(sizeof *blas);
    if (!blas) return lt_out_of_memory();
    *blas = found;
    const lathe_status status = blas_status(blas, IN_CONTEXT(gpu, blas->Create(&blas->handle)), "Create");
    if (status.code)
        free(blas);
    else
        gpu->blas = blas;
    return status;
}

static lathe_status open_once(struct cuda_gpu *gpu) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const lathe_status status = gpu->blas ? lt_ok() : start(gpu);
    pthread_mutex_unlock(&lock);
    return status;
}

void lt_cu_blas_close(struct lathe_device *device) {
    struct cuda_gpu *gpu = cuda_gpu_of(device);
    if (gpu->blas) (void)BLAS(gpu, Destroy, gpu->blas->handle);
    free(gpu->blas);
}

/* The library's matrices are stored by columns, so a line of a or of b is one of their columns. */
struct described {
    struct blas_description product, a, b, sums;
};

static lathe_status describe(const struct cuda_gpu *gpu, const struct gemm *g, struct described *d) {
    const struct {
        struct blas_description *layout;
        int type;
        int64_t rows, columns, pitch, batch_columns;
    } matrices[] = {{&d->a, BLAS_F16, g->terms, g->a.lines, g->terms, g->a.batch_lines},
                    {&d->b, BLAS_F16, g->terms, g->b.lines, g->terms, g->b.batch_lines},
                    {&d->sums, BLAS_F32, g->a.lines, g->b.lines, gemm_pitch(g), g->b.lines}};
    for (size_t i = 0; i < COUNT_OF(matrices); i++) {
        struct blas_description *layout = matrices[i].layout;
        TRY(BLAS(gpu, MatrixLayoutInit_internal, layout, sizeof *layout, matrices[i].type, matrices[i].rows,
                 matrices[i].columns, matrices[i].pitch));
        TRY(SET(gpu, MatrixLayout, layout, BLAS_BATCH_COUNT, int32_t, g->batches));
        TRY(SET(gpu, MatrixLayout, layout, BLAS_BATCH_STRIDE, int64_t, matrices[i].pitch * matrices[i].batch_columns));
    }
    TRY(BLAS(gpu, MatmulDescInit_internal, &d->product, sizeof d->product, BLAS_F32_SUMS, BLAS_F32));
    return SET(gpu, MatmulDesc, &d->product, BLAS_OPERATION_ON_A, int32_t, BLAS_TRANSPOSE);
}

lathe_status lt_cu_blas_choose(struct lathe_device *device, struct gemm *gemm, uint64_t *fingerprint) {
    struct cuda_gpu *gpu = cuda_gpu_of(device);
    TRY(open_once(gpu));
    struct described d;
    TRY(describe(gpu, gemm, &d));
    struct blas_description preference;
    TRY(BLAS(gpu, MatmulPreferenceInit_internal, &preference, sizeof preference));
    TRY(SET(gpu, MatmulPreference, &preference, BLAS_WORKSPACE_BYTES, uint64_t, gemm->workspace_bytes));
    TRY(SET(gpu, MatmulPreference, &preference, BLAS_REDUCTIONS, uint32_t, BLAS_ORDERED_F32_REDUCTION));
    for (int matrix = BLAS_ALIGNMENT_OF_A; matrix <= BLAS_ALIGNMENT_OF_D; matrix++)
        TRY(SET(gpu, MatmulPreference, &preference, matrix, uint32_t, BLAS_MATRIX_ALIGNMENT));
    struct blas_proposal best = {0};
    int count = 0;
    TRY(BLAS(gpu, MatmulAlgoGetHeuristic, gpu->blas->handle, &d.product, &d.a, &d.b, &d.sums, &d.sums, &preference, 1,
             &best, &count));
    if (!count) return FAIL(LATHE_UNSUPPORTED, "cuBLASLt has no kernel for it");
    memcpy(gemm->algorithm, best.algorithm, sizeof gemm->algorithm);
    *fingerprint = lt_hash(gpu->blas->GetVersion(), best.algorithm, sizeof best.algorithm);
    return lt_ok();
}

lathe_status lt_cu_blas_multiply(struct lathe_stream *stream, const struct gemm *gemm, struct gemm_operands at) {
    const struct cuda_gpu *gpu = cuda_gpu_of(stream->device);
    struct described d;
    TRY(describe(gpu, gemm, &d));
    return BLAS(gpu, Matmul, gpu->blas->handle, &d.product, &(float){1}, at.a, &d.a, at.b, &d.b, &(float){0}, at.sums,
                &d.sums, at.sums, &d.sums, gemm->algorithm, at.workspace, gemm->workspace_bytes, stream_handle(stream));
}
