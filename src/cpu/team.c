#include "cpu/team.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/status.h"
#include "cpu/cost.h"

#include <omp.h>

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

static struct worker first_worker(const struct lathe_plan *plan, const struct operands *operands) {
    const struct lathe_problem *p = &plan->task.problem;
    const bool packed = plan->offer.packing.pack != NULL;
    return (struct worker){
        .task = &plan->task,
        .kernels = machine_of(&plan->task)->kernels,
        .state = plan->state,
        .x = host_pointer(operands->x),
        .w = host_pointer(operands->w + (packed ? lt_cpu_bias_bytes(&plan->task) : 0)),
        .bias = p->bias ? host_pointer(packed ? operands->w : operands->bias) : NULL,
        .sink = {host_pointer(operands->y), host_pointer(operands->residual), p->y_type, p->activation, p->slope},
        .scratch = host_pointer((operands->scratch + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE),
        .previous = -1,
    };
}

/* A thread's own stretch of the items. It takes them in order, since neighbours share data and the next one's is on its
 * way already. A thread that has run out helps from the far end. */
struct share {
    _Alignas(CACHE_LINE) _Atomic int64_t unclaimed;
    _Atomic int64_t end;
    int64_t first;
};

static void work_through(const struct job *job, struct share *share, bool own, struct worker *worker) {
    for (int64_t next = share->first; atomic_load_explicit(&share->unclaimed, memory_order_relaxed) > 0; next++) {
        if (atomic_fetch_sub_explicit(&share->unclaimed, 1, memory_order_relaxed) <= 0) return;
        const int64_t item = own ? next : atomic_fetch_sub_explicit(&share->end, 1, memory_order_relaxed) - 1;
        job->run(worker, item);
        worker->previous = item;
    }
}

lathe_status lt_cpu_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    enum { MAX_SHARES = 64 };
    (void)stream;
    const struct job *job = plan->state;
    const struct team *team = &job->team;
    const int64_t count = min64(team->threads, MAX_SHARES);
    struct share shares[MAX_SHARES];
    for (int64_t s = 0; s < count; s++) {
        const int64_t end = ceil_div(team->items * (s + 1), count);
        shares[s].first = ceil_div(team->items * s, count);
        atomic_init(&shares[s].end, end);
        atomic_init(&shares[s].unclaimed, end - shares[s].first);
    }
    if (team->threads <= 1) {
        struct worker worker = first_worker(plan, operands);
        for (int64_t item = 0; item < team->items; worker.previous = item++) job->run(&worker, item);
        return lt_ok();
    }
/* Always the device's whole team: OpenMP would end the threads that a smaller one left out, and start them again. */
#pragma omp parallel num_threads(machine_of(&plan->task)->threads)
    if (omp_get_thread_num() < team->threads) {
        const int64_t thread = omp_get_thread_num();
        struct worker worker = first_worker(plan, operands);
        worker.scratch += thread * team->floats;
        /* With one item each there is nothing to even out, unless OpenMP has granted fewer threads. */
        const bool helps = team->items > team->threads || omp_get_num_threads() < team->threads;
        for (int64_t s = 0; s < (helps ? count : 1); s++)
            work_through(job, &shares[(thread + s) % count], s == 0 && thread < count, &worker);
    }
    return lt_ok();
}
