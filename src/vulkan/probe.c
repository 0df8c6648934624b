#include "vulkan/probe.h"

#include "base/arith.h"
#include "base/clock.h"
#include "vulkan/pipeline.h"
#include "vulkan/stream.h"

#include <math.h>
#include <string.h>

/* Dispatches of one kernel, each waiting for the one before. */
struct experiment {
    const struct shader *shader;
    struct constants constants;
    struct arguments arguments;
    int64_t workgroups, dispatches;
    double patience; /* seconds for which to repeat it */
};

static lathe_status run_recording(struct lathe_stream *stream, struct lathe_stream *recording,
                                  const struct experiment *experiment, double *best) {
    VkPipeline pipeline;
    TRY(lt_vk_pipeline(gpu_of(stream->device), experiment->shader, &experiment->constants, &pipeline));
    for (int64_t i = 0; i < experiment->dispatches; i++) {
        if (i) lt_vk_barrier(recording);
        TRY(lt_vk_dispatch(recording, pipeline, experiment->arguments, experiment->workgroups));
    }
    TRY(lt_vk_seal(recording));
    const double until = lt_now() + experiment->patience;
    *best = INFINITY;
    do {
        double seconds;
        TRY(lt_vk_replay(stream, recording));
        TRY(lt_vk_wait(stream));
        TRY(lt_vk_elapsed(recording, &seconds));
        *best = fmin(*best, seconds / (double)experiment->dispatches);
    } while (lt_now() < until);
    return lt_ok();
}

/* The shortest time of one dispatch. */
static lathe_status run_experiment(struct lathe_stream *stream, const struct experiment *experiment, double *seconds) {
    struct lathe_stream *recording;
    TRY(lt_vk_record(stream->device, &recording));
    const lathe_status status = run_recording(stream, recording, experiment, seconds);
    lt_vk_stream_destroy(recording);
    return status;
}

static struct constants matrix_constants(const struct gpu *gpu) {
    const struct hardware *hardware = &gpu->hardware;
    return (struct constants){.THREADS = hardware->info.subgroup_size,
                              .LANES = hardware->info.subgroup_size,
                              .FRAGMENT_M = hardware->matrix_m,
                              .FRAGMENT_N = hardware->matrix_n,
                              .FRAGMENT_K = hardware->matrix_k};
}

/* What lanes.comp writes. */
struct lane_report {
    uint32_t weight_elements, input_elements, weight[MAX_SUBGROUP * MAX_LANE_ELEMENTS];
};

static bool take_lane_report(struct gpu *gpu, const struct lane_report *report) {
    const uint32_t count = report->weight_elements, size = gpu->hardware.matrix_m * gpu->hardware.matrix_k;
    if (count % 2 || count > MAX_LANE_ELEMENTS || report->input_elements % 2 ||
        report->input_elements > MAX_LANE_ELEMENTS)
        return false;
    gpu->lanes.weight_elements = count;
    gpu->lanes.input_elements = report->input_elements;
    bool held[UINT8_MAX + 1] = {0};
    for (uint32_t i = 0; i < gpu->base.info.subgroup_size * count; i++) {
        if (report->weight[i] >= size) return false;
        held[report->weight[i]] = true;
        gpu->lanes.weight[i / count][i % count] = (uint8_t)report->weight[i];
    }
    const uint8_t *first = gpu->lanes.weight[0];
    gpu->lanes.crossed = count % 8 == 0 && first[2] % gpu->hardware.matrix_k > first[4] % gpu->hardware.matrix_k;
    return !memchr(held, false, size);
}

lathe_status lt_vk_learn_lane_order(struct gpu *gpu) {
    struct lathe_stream *stream;
    TRY(lt_vk_stream_create(&gpu->base, &stream));
    struct allocation report;
    lathe_status status = lt_vk_allocation_create(gpu, sizeof(struct lane_report), true, &report);
    VkPipeline pipeline;
    VkCommandBuffer commands;
    const struct constants constants = matrix_constants(gpu);
    if (!status.code) status = lt_vk_pipeline(gpu, &lt_shader_lanes, &constants, &pipeline);
    if (!status.code) status = lt_vk_dispatch(stream, pipeline, (struct arguments){.y = report.address}, 1);
    if (!status.code) status = lt_vk_transfer_begin(gpu_stream_of(stream), &commands);
    if (!status.code) {
        lt_vk_transfer_end(gpu_stream_of(stream)); /* the pair of barriers carries the report to the host */
        status = lt_vk_wait(stream);
    }
    if (status.code == LATHE_UNSUPPORTED || (!status.code && !take_lane_report(gpu, report.mapped))) {
        gpu->base.info.features &= ~(LATHE_FEATURE_COOPMAT | LATHE_FEATURE_COOPMAT2);
        status = lt_ok();
    }
    lathe_stream_destroy(stream);
    lt_vk_allocation_free(gpu, &report);
    return status;
}

enum { PROBE_THREADS = 128, SUMS = 8 /* for each thread or subgroup of arithmetic.comp */ };

static struct experiment arithmetic(const struct gpu *gpu, bool on_matrices, uint32_t rounds) {
    struct experiment experiment = {on_matrices ? &lt_shader_arithmetic_matrix : &lt_shader_arithmetic,
                                    matrix_constants(gpu),
                                    {.count = gpu->base.info.software ? rounds / 64 : rounds, .slope = 0.001F},
                                    .workgroups = (int64_t)8 * gpu->base.info.cores,
                                    .dispatches = 1};
    experiment.constants.THREADS = PROBE_THREADS;
    return experiment;
}

lathe_status lt_vk_pulse(struct lathe_stream *stream, double *seconds) {
    const struct experiment experiment = arithmetic(gpu_of(stream->device), false, 2048);
    return run_experiment(stream, &experiment, seconds);
}

static lathe_status probe_arithmetic(struct lathe_stream *stream, bool on_matrices, double patience, double *flops) {
    const struct gpu *gpu = gpu_of(stream->device);
    struct experiment experiment = arithmetic(gpu, on_matrices, on_matrices ? 2048 : 8192);
    experiment.patience = patience;
    const struct constants *c = &experiment.constants;
    const double for_each_sum = on_matrices ? (double)c->FRAGMENT_M * c->FRAGMENT_N * c->FRAGMENT_K / c->LANES : 4;
    double seconds;
    TRY(run_experiment(stream, &experiment, &seconds));
    *flops =
        2 * for_each_sum * SUMS * PROBE_THREADS * (double)experiment.workgroups * experiment.arguments.count / seconds;
    return lt_ok();
}

static lathe_status probe_reading(struct lathe_stream *stream, const struct lathe_buffer *data,
                                  double *bytes_per_second) {
    const int64_t cores = stream->device->info.cores;
    struct experiment experiment = {&lt_shader_bandwidth,
                                    {.THREADS = PROBE_THREADS},
                                    {.y = data->address, .count = data->size / 16},
                                    cores * 16,
                                    1};
    double seconds;
    experiment.arguments.batch = experiment.workgroups;
    TRY(run_experiment(stream, &experiment, &seconds)); /* with y set, it writes noise that no compression can shrink */
    experiment.arguments = (struct arguments){.x = data->address, .count = data->size / 16};
    experiment.dispatches = 2;
    experiment.patience = 0.02;
    for (experiment.workgroups = 4 * cores; experiment.workgroups <= 1024 * cores; experiment.workgroups *= 2) {
        experiment.arguments.batch = experiment.workgroups;
        TRY(run_experiment(stream, &experiment, &seconds));
        *bytes_per_second = fmax(*bytes_per_second, (double)data->size / seconds);
    }
    return lt_ok();
}

static lathe_status probe_all(struct lathe_stream *stream, struct lathe_buffer *data, struct lathe_ceilings *ceilings) {
    const struct gpu *gpu = gpu_of(stream->device);
    const struct lathe_device_info *info = &gpu->base.info;
    TRY(probe_arithmetic(stream, false, info->software ? 0 : 0.4, &ceilings->vector_flops)); /* brings the clock up */
    if (gpu_has(gpu, LATHE_FEATURE_COOPMAT)) TRY(probe_arithmetic(stream, true, 0.05, &ceilings->matrix_flops));
    int64_t room = min64((int64_t)info->memory_bytes / 8, (int64_t)(gpu->hardware.largest_allocation / 2));
    if (gpu->base.largest_operand) room = min64(room, gpu->base.largest_operand);
    TRY(lt_buffer_allocate(stream->device, min64((info->software ? 1 : 16) * gpu->base.cache_bytes, room) / MIB * MIB,
                           data));
    TRY(probe_reading(stream, data, &ceilings->bytes_per_second));
    struct experiment empty = arithmetic(gpu, false, 0);
    empty.workgroups = 1;
    empty.dispatches = 256;
    empty.patience = 0.02;
    return run_experiment(stream, &empty, &ceilings->dispatch_seconds);
}

lathe_status lt_vk_probe(struct lathe_device *device, struct lathe_ceilings *ceilings) {
    struct lathe_stream *stream;
    struct lathe_buffer data = {0};
    TRY(lt_vk_stream_create(device, &stream));
    const lathe_status status = probe_all(stream, &data, ceilings);
    lathe_stream_destroy(stream);
    lt_buffer_release(&data);
    return status;
}
