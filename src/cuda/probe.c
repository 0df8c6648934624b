/* The ceilings of a device, from the kernels of kernels/probe.cu. */
#include "cuda/probe.h"

#include "base/arith.h"
#include "cuda/kernel.h"
#include "cuda/kernels/arguments.h"
#include "cuda/stream.h"

#include <math.h>

enum { ATTEMPTS = 4, ROUNDS = 2048, BLOCK_BYTES = 4 * PASS_THREADS * CELL_BYTES };

struct experiment {
    const char *name;
    int64_t blocks, launches;
    struct probe_arguments arguments;
};

static lathe_status record_and_time(struct lathe_stream *stream, const struct experiment *experiment,
                                    struct lathe_stream **recording, double *least) {
    struct cuda_kernel kernel = {NULL, experiment->blocks, PASS_THREADS, (int64_t)PASS_THREADS * CELL_BYTES};
    TRY(lt_cu_find(stream->device, "probe", experiment->name, &kernel));
    TRY(lt_cu_record(stream->device, recording));
    for (int64_t i = 0; i < experiment->launches; i++) TRY(lt_cu_launch(*recording, &kernel, &experiment->arguments));
    TRY(lt_cu_seal(*recording));
    *least = INFINITY;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double seconds;
        TRY(lt_cu_replay(stream, *recording));
        TRY(lt_cu_wait(stream));
        TRY(lt_cu_elapsed(*recording, &seconds));
        *least = fmin(*least, seconds / (double)experiment->launches);
    }
    return lt_ok();
}

/* Gives the work of one block over the least time for each. */
static lathe_status rate_of(struct lathe_stream *stream, struct experiment experiment, double work, double *rate) {
    struct lathe_stream *recording = NULL;
    double seconds;
    const lathe_status status = record_and_time(stream, &experiment, &recording, &seconds);
    if (recording) lt_cu_stream_destroy(recording);
    if (!status.code) *rate = work * (double)experiment.blocks / seconds;
    return status;
}

static lathe_status probe_all(struct lathe_stream *stream, struct lathe_buffer *data, struct lathe_ceilings *ceilings) {
    struct lathe_device *device = stream->device;
    const int64_t blocks = (int64_t)8 * device->info.cores;
    const struct probe_arguments sums = {.count = ROUNDS, .seed = 0.001F};
    const double matrix_madds = (double)PASS_THREADS / TEAM * BLOCK_POSITIONS * STEP_CELLS * CELL * PROBE_MATRIX_ROWS;
    TRY(rate_of(stream, (struct experiment){"vector_arithmetic", blocks, 4, sums},
                2.0 * ROUNDS * PASS_THREADS * PROBE_SUMS, &ceilings->vector_flops));
    if (device_has(device, LATHE_FEATURE_COOPMAT))
        TRY(rate_of(stream, (struct experiment){"matrix_arithmetic", blocks, 1, sums}, 2.0 * ROUNDS * matrix_madds,
                    &ceilings->matrix_flops));

    const int64_t pieces = min64(16 * device->cache_bytes, (int64_t)device->info.memory_bytes / 8) / BLOCK_BYTES;
    TRY(lt_buffer_allocate(device, pieces * BLOCK_BYTES, data));
    const struct probe_arguments memory = {.address = data->address, .seed = 1};
    double unused, launches_per_second;
    TRY(rate_of(stream, (struct experiment){"write_noise", pieces, 1, memory}, 0, &unused));
    TRY(rate_of(stream, (struct experiment){"read_all", pieces, 4, memory}, BLOCK_BYTES, &ceilings->bytes_per_second));
    TRY(rate_of(stream, (struct experiment){"vector_arithmetic", 1, 256}, 1, &launches_per_second));
    ceilings->dispatch_seconds = 1 / launches_per_second;
    return lt_ok();
}

lathe_status lt_cu_probe(struct lathe_device *device, struct lathe_ceilings *ceilings) {
    struct lathe_stream *stream;
    struct lathe_buffer data = {0};
    TRY(lt_cu_stream_create(device, &stream));
    const lathe_status status = probe_all(stream, &data, ceilings);
    lathe_stream_destroy(stream);
    lt_buffer_release(&data);
    return status;
}
