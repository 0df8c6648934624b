/* Measures the ceilings with the device's own threads and instruction set. Each is the best of several tries. */
#include "base/arith.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/status.h"
#include "cpu/machine.h"

#include <math.h>

enum { TRIES = 5, PAGE = 4096 };

static double flops_of(const struct machine *machine, spin_kernel *spin, int64_t rounds) {
    double best = 0;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const double start = lt_now();
        double operations = 0;
#pragma omp parallel num_threads(machine->threads) reduction(+ : operations)
        operations += spin(rounds);
        best = fmax(best, operations / (lt_now() - start));
    }
    return best;
}

static double dispatch_seconds(const struct machine *machine) {
    enum { LAUNCHES = 200 };
    double best = INFINITY;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const double start = lt_now();
        for (int launch = 0; launch < LAUNCHES; launch++) {
#pragma omp parallel num_threads(machine->threads)
            (void)machine->kernels->spin(0);
        }
        best = fmin(best, (lt_now() - start) / LAUNCHES);
    }
    return best;
}

double lt_cpu_read_rate(const struct machine *machine, const void *data, int64_t bytes, int64_t streams) {
    const int64_t threads = machine->threads, share = bytes / threads / PAGE * PAGE;
    const double start = lt_now();
#pragma omp parallel for num_threads(threads)
    for (int64_t t = 0; t < threads; t++) machine->kernels->read((const char *)data + t * share, share, streams);
    return (double)(share * threads) / (lt_now() - start);
}

static lathe_status measure_bandwidth(struct machine *machine, double *best) {
    enum { READS = 3 };
    const int64_t threads = machine->threads, room = (int64_t)machine->device.info.memory_bytes / 8;
    /* Some caches keep a part of whatever streams through them: at 16 times their size that still adds 6%. */
    const int64_t share =
        round_up(min64(clamp64(32 * machine->device.cache_bytes, 256 * MIB, 4096 * MIB), room) / threads, PAGE);
    struct lathe_buffer buffer;
    TRY(lt_buffer_allocate(&machine->device, share * threads, &buffer));
    uint64_t *words = host_pointer(buffer.address);
#pragma omp parallel for num_threads(threads)
    for (int64_t i = 0; i < share * threads / 8; i++) words[i] = random_bits(0, i);
    for (int attempt = 0; attempt < READS; attempt++)
        for (int64_t streams = 1; streams <= MOST_READ_STREAMS; streams *= 2)
            *best = fmax(*best, lt_cpu_read_rate(machine, words, share * threads, streams));
    lt_buffer_release(&buffer);
    return lt_ok();
}

lathe_status lt_cpu_probe(struct lathe_device *device, struct lathe_ceilings *ceilings) {
    struct machine *machine = (struct machine *)device;
    ceilings->vector_flops = flops_of(machine, machine->kernels->spin, 1 << 22);
    if (machine->amx) ceilings->matrix_flops = flops_of(machine, machine->amx->spin, 1 << 19);
    ceilings->dispatch_seconds = dispatch_seconds(machine);
    return measure_bandwidth(machine, &ceilings->bytes_per_second);
}
