#include "plan/steady.h"

#include "base/clock.h"
#include "base/status.h"

#include <stdlib.h>

/* A card at its power limit runs up to a fifth below its peak, and that is its true speed. */
static const double SLOWEST_AT_PEAK = 1.3;
static const double FIRST_CLIMB_SECONDS = 0.4, PATIENCE_SECONDS = 3;

static lathe_status pulse(struct lathe_stream *stream, double *seconds, bool *at_peak) {
    struct lathe_device *device = stream->device;
    TRY(device->backend->pulse(stream, seconds));
    if (device->best_pulse == 0 || *seconds < device->best_pulse) device->best_pulse = *seconds;
    *at_peak = *seconds <= SLOWEST_AT_PEAK * device->best_pulse;
    return lt_ok();
}

/* Keeps the device busy until its clock is as high as it has ever been. The first time nobody knows how high that is,
 * so it goes on until the pulse has stopped getting faster. */
static lathe_status climb(struct lathe_stream *stream, bool *at_peak) {
    struct lathe_device *device = stream->device;
    const double start = lt_now(), hold = device->best_pulse == 0 ? FIRST_CLIMB_SECONDS : 0;
    double last_gain = start, at_last_gain = device->best_pulse, seconds;
    do {
        TRY(pulse(stream, &seconds, at_peak));
        if (at_last_gain == 0 || seconds < 0.97 * at_last_gain) {
            at_last_gain = seconds;
            last_gain = lt_now();
        }
        if (*at_peak && lt_now() - last_gain >= hold) return lt_ok();
    } while (lt_now() - start < PATIENCE_SECONDS);
    /* Heat or another program holds it down. Waiting again for every problem would help nobody. */
    if (!*at_peak) device->best_pulse = seconds;
    return lt_ok();
}

lathe_status lt_steady_rounds(struct lathe_stream *stream, int64_t warmup, int64_t runs, timing_round run,
                              void *context, bool *steady) {
    const bool clock_moves = stream->device->backend->pulse && !stream->device->info.software;
    *steady = true;
    if (clock_moves) TRY(climb(stream, steady));
    for (int64_t round = -warmup, retries = runs; round < runs; round++) {
        TRY(run(context, round));
        if (!clock_moves || round < 0) continue;
        double seconds;
        bool at_peak;
        TRY(pulse(stream, &seconds, &at_peak));
        if (at_peak) continue;
        if (retries-- > 0) {
            TRY(climb(stream, &at_peak));
            round--;
        }
        *steady &= at_peak;
    }
    return lt_ok();
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double lt_median(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, by_value);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

struct wall_timing {
    struct lathe_stream *stream;
    struct lathe_sequence *sequence;
    double *samples;
};

static lathe_status time_on_wall(void *context, int64_t round) {
    const struct wall_timing *timing = context;
    const double start = lt_now();
    TRY(lathe_sequence_run(timing->stream, timing->sequence));
    TRY(lathe_stream_wait(timing->stream));
    if (round >= 0) timing->samples[round] = lt_now() - start;
    return lt_ok();
}

lathe_status lathe_sequence_time(struct lathe_stream *stream, struct lathe_sequence *sequence, uint32_t warmup,
                                 uint32_t runs, double *seconds) {
    REQUIRE(stream);
    REQUIRE(sequence);
    REQUIRE(seconds);
    if (!runs) return FAIL(LATHE_BAD_ARGUMENT, "runs=0: must be at least 1");
    struct wall_timing timing = {stream, sequence, calloc(runs, sizeof(double))};
    if (!timing.samples) return lt_out_of_memory();
    bool steady;
    const lathe_status status = lt_steady_rounds(stream, warmup, runs, time_on_wall, &timing, &steady);
    *seconds = lt_median(timing.samples, runs);
    free(timing.samples);
    return status;
}
