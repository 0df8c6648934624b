/* How every solver runs: as independent items that a team of threads shares out, each thread with scratch of its own.
 * No output is summed by two items, so a run needs no barrier and gives the same bits whoever takes which item. */
#ifndef LATHE_CPU_TEAM_H
#define LATHE_CPU_TEAM_H

#include "cpu/machine.h"
#include "cpu/stream.h"

struct team {
    int64_t threads, items;
    int64_t floats; /* of scratch for each thread */
};

/* One thread's view of a run. */
struct worker {
    const struct task *task;
    const struct kernels *kernels;
    const void *state; /* the plan's */
    const void *x, *w;
    const float *bias; /* or NULL */
    struct sink sink;
    float *scratch;
    int64_t previous; /* the last item that this thread did, whose data its scratch still holds; at first -1 */
};

/* What every solver's state begins with. */
struct job {
    struct team team;
    void (*run)(const struct worker *worker, int64_t item);
    /* Where an item starts to stream its weights, if reading them is most of the work. May be NULL. */
    const char *(*first_weights)(const struct worker *worker, int64_t item);
};

/* Sets aside whole cache lines of each thread's scratch, and returns where they start. */
int64_t lt_cpu_reserve(struct team *team, int64_t floats);

/* Completes an offer with its scratch and time, and makes it. `cycles` is the estimate of all items on one core. */
void lt_cpu_offer(const struct task *task, const struct team *team, double cycles, struct offer *offer,
                  struct offers *offers);

/* The thread counts worth offering, from all down to one: pass 0 for the first. Returns 0 after the last. */
int64_t lt_cpu_next_threads(const struct task *task, int64_t threads);

/* Every packing starts with the bias, and has its weights this many bytes in. */
int64_t lt_cpu_bias_bytes(const struct task *task);

/* The size of a packing with that many f32 weights. One that would overflow is still too large to allocate. */
int64_t lt_cpu_packed_bytes(const struct task *task, int64_t floats);

/* Writes that start, and returns where the weights go. */
void *lt_cpu_pack_bias(const struct task *task, const float *bias, void *packed);

/* Takes the last digit, in base `count`, off an item's number. */
static inline int64_t take_digit(int64_t *number, int64_t count) {
    const int64_t digit = *number % count;
    *number /= count;
    return digit;
}

#endif
