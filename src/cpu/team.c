#include "cpu/team.h"

#include "base/arith.h"
#include "cpu/cost.h"

#include <string.h>

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };

int64_t lt_cpu_reserve(struct team *team, int64_t floats) {
    const int64_t start = team->floats;
    team->floats += round_up(min64(floats, MAX_ELEMENTS), LINE_FLOATS);
    return start;
}

void lt_cpu_offer(const struct task *task, const struct team *team, double cycles, struct offer *offer,
                  struct offers *offers) {
    /* Kernels index scratch with 32 bits. A team with idle threads is offered at its next size down instead. */
    if (team->floats > INT32_MAX || (team->threads > 1 && team->items * 2 <= team->threads)) return;
    offer->scratch_bytes = team->threads * team->floats * (int64_t)sizeof(float) + CACHE_LINE;
    offer->seconds = lt_cpu_seconds(task, team, cycles);
    lt_offer(offers, offer);
}

int64_t lt_cpu_next_threads(const struct task *task, int64_t threads) {
    return threads == 0 ? machine_of(task)->threads : threads == 1 ? 0 : ceil_div(threads, 2);
}

int64_t lt_cpu_bias_bytes(const struct task *task) {
    return round_up((int64_t)task->shape.bias_bytes, BUFFER_ALIGNMENT);
}

int64_t lt_cpu_packed_bytes(const struct task *task, int64_t floats) {
    return lt_cpu_bias_bytes(task) + min64(floats, 1024 * MAX_ELEMENTS) * (int64_t)sizeof(float);
}

void *lt_cpu_pack_bias(const struct task *task, const float *bias, void *packed) {
    memset(packed, 0, lt_cpu_bias_bytes(task));
    if (bias) memcpy(packed, bias, task->shape.bias_bytes);
    return (char *)packed + lt_cpu_bias_bytes(task);
}
