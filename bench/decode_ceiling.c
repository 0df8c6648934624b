/* A decode step on the CPU, as a share of the memory's bandwidth. On a shared machine that changes from one second to
 * the next, so each step is set against plain reads of as many bytes, taken right before and after it. */
#include "base/random.h"
#include "chain.h"
#include "cpu/machine.h"
#include "fatal.h"
#include "plan/steady.h"

enum { ROUNDS = 41 };

struct race {
    struct lathe_device *device;
    struct chain *chain;
    const void *noise;
    int64_t bytes;
};

static double read_rate(const struct race *race, int64_t streams) {
    return lt_cpu_read_rate((const struct machine *)race->device, race->noise, race->bytes, streams);
}

/* The lowest row is the one that counts: it has the fastest way to read. */
static void report(const struct race *race, const char *name, int64_t streams) {
    double step[ROUNDS], read[ROUNDS], share[ROUNDS], before = read_rate(race, streams);
    for (int round = 0; round < ROUNDS; round++) {
        step[round] = (double)race->bytes / chain_seconds(race->chain, 0, 1);
        const double after = read_rate(race, streams);
        read[round] = (before + after) / 2;
        share[round] = step[round] / read[round];
        before = after;
    }
    printf("| %s | %d | %.1f | %.1f | %.1f%% |\n", name, (int)streams, lt_median(step, ROUNDS) / 1e9,
           lt_median(read, ROUNDS) / 1e9, 100 * lt_median(share, ROUNDS));
}

static void race_suite(struct lathe_device *device, const struct suite *suite) {
    chain_validate(suite);
    struct race race = {device};
    struct lathe_plan **plans = zeroed(suite->size, sizeof(struct lathe_plan *));
    for (size_t i = 0; i < suite->size; i++) {
        const struct suite_case *item = &suite->cases[i];
        must(lathe_plan_create(device, &item->problem, NULL, &plans[i]));
        race.bytes += item->count * (int64_t)(item->shape.x_bytes + item->shape.w_bytes + item->shape.y_bytes);
    }
    race.chain = chain_create(device, suite, (const struct lathe_plan *const *)plans, 1);

    /* In the library's own memory, which has the same size of page as the weights. */
    struct lathe_buffer *buffer;
    must(lathe_buffer_create(device, race.bytes, &buffer));
    uint64_t *noise = host_pointer(buffer->address);
    for (int64_t i = 0; i < race.bytes / 8; i++) noise[i] = random_bits(0, i);
    race.noise = noise;

    for (int64_t streams = 1; streams <= MOST_READ_STREAMS; streams *= 2) report(&race, suite->name, streams);
    lathe_buffer_destroy(buffer);
    chain_destroy(race.chain);
    for (size_t i = 0; i < suite->size; i++) lathe_plan_destroy(plans[i]);
    free(plans);
}

int main(int argc, char **argv) {
    if (argc < 2) errx(EXIT_BAD_INPUT, "usage: decode_ceiling SUITE...");
    struct lathe_device *device;
    must(lathe_device_open("cpu", NULL, &device));
    puts("| suite | streams of the read | step, GB/s | read, GB/s | median share |\n|---|---:|---:|---:|---:|");
    for (int i = 1; i < argc; i++) {
        struct suite suite = suite_read(argv[i], NULL);
        race_suite(device, &suite);
        suite_free(&suite);
    }
    lathe_device_close(device);
    return EXIT_SUCCESS;
}
