#include "vulkan/solvers/cost.h"

#include <math.h>

static const double CLOCK = 1.8e9, LAUNCH_CYCLES = 3600;
static const double CORE_REGISTERS = 65536, CORE_THREADS = 2048, CORE_SHARED_BYTES = 200e3;

double lt_vk_register_limit(int64_t threads) { return fmin(255, CORE_REGISTERS / (double)threads); }

/* Like max(), but limits that are close to each other get in each other's way. */
static double overlap(double a, double b) { return cbrt(a * a * a + b * b * b); }

double lt_vk_seconds(const struct gpu *gpu, const struct work *w) {
    const double cores = gpu->base.info.cores, each = ceil(w->workgroups / cores);
    const double room = fmin(fmin(CORE_REGISTERS / w->registers, CORE_THREADS) / w->threads,
                             CORE_SHARED_BYTES / (w->shared_bytes + 1024));
    const double resident = fmax(1, fmin(floor(room), each));
    const double units = fmin(1, w->threads / 128);
    const double matrix = w->matrix_madds / 1200, issue = w->instructions / 100, ends = w->end_instructions / 100;
    const double busy = overlap(overlap(matrix, issue + ends), overlap(w->cache_bytes / 128, w->fetched_bytes / 40));
    const double alone = overlap((matrix + issue) / units, overlap(w->stages * 700, w->turns * 350)) + 700 +
                         ends * fmax(1, 400 / w->threads);
    const double cycles = overlap(overlap(each * busy, ceil(each / resident) * alone), w->memory_bytes / (cores * 18));
    return (LAUNCH_CYCLES + w->code_instructions * 0.5 + cycles) / CLOCK;
}
