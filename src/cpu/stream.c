#include "cpu/stream.h"

#include "base/arith.h"
#include "base/clock.h"
#include "base/status.h"
#include "cpu/team.h"

#include <omp.h>
#include <sched.h>
#include <stdlib.h>

struct step {
    const struct lathe_plan *plan;
    struct operands operands;
};

struct stream {
    struct lathe_stream base;
    bool recording;
    struct step *steps;
    int64_t count, capacity;
    double seconds; /* of the last replay */
};

static const struct job *job_of(const struct step *step) { return step->plan->state; }

static struct worker worker_of(const struct step *step, int64_t thread) {
    const struct task *task = &step->plan->task;
    const struct lathe_problem *p = &task->problem;
    const struct operands *o = &step->operands;
    const bool packed = step->plan->offer.packing.pack != NULL;
    float *scratch = host_pointer((o->scratch + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
    return (struct worker){
        .task = task,
        .kernels = machine_of(task)->kernels,
        .state = step->plan->state,
        .x = host_pointer(o->x),
        .w = host_pointer(o->w + (packed ? lt_cpu_bias_bytes(task) : 0)),
        .bias = p->bias ? host_pointer(packed ? o->w : o->bias) : NULL,
        .sink = {host_pointer(o->y), host_pointer(o->residual), p->y_type, p->activation, p->slope},
        .scratch = scratch + thread * job_of(step)->team.floats,
        .previous = -1,
    };
}

static void run_alone(const struct step *step) {
    const struct job *job = job_of(step);
    struct worker worker = worker_of(step, 0);
    for (int64_t item = 0; item < job->team.items; worker.previous = item++) job->run(&worker, item);
}

/* ---- Sharing out the items ---- */

enum { MAX_SHARES = 64 };

/* A thread's own stretch of the items. It takes them in order, since neighbours share data and the next one's is on its
 * way already. A thread that has run out helps from the far end. */
struct share {
    _Alignas(CACHE_LINE) _Atomic int64_t unclaimed;
    _Atomic int64_t end;
};

struct crew {
    struct share shares[2][MAX_SHARES]; /* of even and odd steps: each is dealt while the one before still runs */
    _Alignas(CACHE_LINE) _Atomic int64_t arrivals;
};

static int64_t share_count(const struct team *team) { return min64(team->threads, MAX_SHARES); }
static int64_t first_item(const struct team *team, int64_t share) {
    return ceil_div(team->items * share, share_count(team));
}

/* Deals the shares first, first + stride... */
static void deal(const struct team *team, struct share *shares, int64_t first, int64_t stride) {
    for (int64_t s = first; s < share_count(team); s += stride) {
        const int64_t end = first_item(team, s + 1);
        atomic_store_explicit(&shares[s].end, end, memory_order_relaxed);
        atomic_store_explicit(&shares[s].unclaimed, end - first_item(team, s), memory_order_relaxed);
    }
}

static bool claim(struct share *share) {
    return atomic_load_explicit(&share->unclaimed, memory_order_relaxed) > 0 &&
           atomic_fetch_sub_explicit(&share->unclaimed, 1, memory_order_relaxed) > 0;
}

static void work(const struct step *step, struct share *shares, int64_t thread, int64_t threads) {
    const struct job *job = job_of(step);
    const struct team *team = &job->team;
    if (thread >= team->threads) return;
    const int64_t count = share_count(team);
    struct worker worker = worker_of(step, thread);
    if (thread < count)
        for (int64_t item = first_item(team, thread); claim(&shares[thread]); worker.previous = item++)
            job->run(&worker, item);
    /* With one item each there is nothing to even out, unless OpenMP has granted fewer threads. */
    if (team->items <= count && threads >= count) return;
    for (int64_t s = 1; s <= count; s++)
        for (struct share *share = &shares[(thread + s) % count]; claim(share);) {
            const int64_t item = atomic_fetch_sub_explicit(&share->end, 1, memory_order_relaxed) - 1;
            job->run(&worker, item);
            worker.previous = item;
        }
}

/* The barrier before a step. OpenMP's own would leave the memory bus idle, where this fetches the step's first weights
 * while it waits, which matters when a layer takes a few microseconds. */
static void wait_before(const struct step *step, struct crew *crew, int64_t thread, int64_t arrivals) {
    enum { BYTES_A_TURN = 16 * CACHE_LINE, FETCHING_TURNS = 256, SPINNING_TURNS = 20000 };
    atomic_fetch_add_explicit(&crew->arrivals, 1, memory_order_release);
    const struct job *job = job_of(step);
    const char *weights = NULL;
    if (job->first_weights && thread < share_count(&job->team)) {
        const struct worker worker = worker_of(step, thread);
        weights = job->first_weights(&worker, min64(first_item(&job->team, thread), job->team.items - 1));
    }
    for (int64_t turn = 0; atomic_load_explicit(&crew->arrivals, memory_order_acquire) < arrivals; turn++) {
        if (weights && turn < FETCHING_TURNS)
            for (int i = 0; i < BYTES_A_TURN; i += CACHE_LINE)
                __builtin_prefetch(weights + turn * BYTES_A_TURN + i, 0, 2);
        if (turn > SPINNING_TURNS) (void)sched_yield();
    }
}

static void run_together(const struct step *steps, int64_t count) {
    struct crew crew;
    atomic_init(&crew.arrivals, 0);
    deal(&job_of(steps)->team, crew.shares[0], 0, 1);
    /* Always the device's whole team: OpenMP would end the threads that a smaller one left out, and start them again.
     */
#pragma omp parallel num_threads(machine_of(&steps->plan->task)->threads)
    {
        const int64_t thread = omp_get_thread_num(), threads = omp_get_num_threads();
        work(steps, crew.shares[0], thread, threads);
        for (int64_t i = 1; i < count; i++) {
            deal(&job_of(&steps[i])->team, crew.shares[i % 2], thread, threads);
            wait_before(&steps[i], &crew, thread, i * threads);
            work(&steps[i], crew.shares[i % 2], thread, threads);
        }
    }
}

static void run(const struct step *steps, int64_t count) {
    for (int64_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && job_of(&steps[end])->team.threads > 1;) end++;
        if (end > first)
            run_together(steps + first, end - first);
        else
            run_alone(&steps[end++]);
    }
}

/* ---- Streams ---- */

lathe_status lt_cpu_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    struct stream *s = (struct stream *)stream;
    const struct step step = {plan, *operands};
    if (!s->recording) {
        run(&step, 1);
        return lt_ok();
    }
    if (s->count == s->capacity) {
        struct step *grown = realloc(s->steps, (2 * s->capacity + 1) * sizeof *grown);
        if (!grown) return lt_out_of_memory();
        s->steps = grown;
        s->capacity = 2 * s->capacity + 1;
    }
    s->steps[s->count++] = step;
    return lt_ok();
}

static lathe_status create(struct lathe_device *device, bool recording, struct lathe_stream **stream) {
    struct stream *made = malloc(sizeof *made);
    if (!made) return lt_out_of_memory();
    *made = (struct stream){{device}, recording};
    *stream = &made->base;
    return lt_ok();
}

lathe_status lt_cpu_stream_create(struct lathe_device *device, struct lathe_stream **stream) {
    return create(device, false, stream);
}

lathe_status lt_cpu_record(struct lathe_device *device, struct lathe_stream **recording) {
    return create(device, true, recording);
}

void lt_cpu_stream_destroy(struct lathe_stream *stream) {
    free(((struct stream *)stream)->steps);
    free(stream);
}

lathe_status lt_cpu_replay(struct lathe_stream *stream, struct lathe_stream *recording) {
    (void)stream;
    struct stream *r = (struct stream *)recording;
    const double start = lt_now();
    run(r->steps, r->count);
    r->seconds = lt_now() - start;
    return lt_ok();
}

lathe_status lt_cpu_elapsed(struct lathe_stream *recording, double *seconds) {
    *seconds = ((const struct stream *)recording)->seconds;
    return lt_ok();
}
