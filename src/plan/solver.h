/* What a solver is: one lowering on one back end. The planner, the verifier and the benchmark all walk a device's table
 * of them, so a new kernel is tested and timed from the moment that it has a line there. */
#ifndef LATHE_PLAN_SOLVER_H
#define LATHE_PLAN_SOLVER_H

#include "device/device.h"
#include "problem/form.h"
#include "problem/problem.h"

enum { MAX_KNOBS = 18, MAX_PACKING_PARAMETERS = 6 };

/* The name of the knob that, if it is set, compiles a kernel for one length and batch. Only tuning sets it, and other
 * sizes borrow the winner without it. */
#define FIXED_KNOB "fixed"

/* The one configuration that a search is for, or its neighbours along one knob. */
struct pin {
    int32_t knob[MAX_KNOBS];
    unsigned fixed; /* a bit for each knob that must have that value */
};

/* A canonical problem on a device. */
struct task {
    struct lathe_device *device;
    struct lathe_problem problem;
    struct lathe_shape shape;
    struct form form;
    enum family family;
    int64_t scratch_limit;
    const struct pin *pin; /* only while a solver offers, and then only if the configuration is known */
};

/* Whether an offer whose first knobs are these could be taken; a knob that is zero may still become anything. A solver
 * with many configurations asks before it estimates one, which is what makes a plan from wisdom quick. */
static inline bool task_admits(const struct task *task, const void *knobs, size_t bytes) {
    for (size_t k = 0; task->pin && k < bytes / sizeof(int32_t); k++) {
        const int32_t value = ((const int32_t *)knobs)[k];
        if (value && task->pin->fixed >> k & 1 && value != task->pin->knob[k]) return false;
    }
    return true;
}

/* One way to lay out the weights and the bias. Plans whose packings are equal share their weights, also across solvers
 * and input sizes, so the parameters must capture whatever the layout takes from the configuration or the input. */
struct packing {
    /* Writes all `bytes` of `packed`, on the host, from the caller's w and bias (NULL if there is none).
     * NULL for a matmul with packed=0. */
    lathe_status (*pack)(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed);
    int64_t bytes;
    int32_t parameter[MAX_PACKING_PARAMETERS];
};

/* One configuration that can run the task. It must suit the same task with y=f32 act=none as well: the verifier runs
 * it that way to see the bare sums. */
struct offer {
    int32_t knob[MAX_KNOBS]; /* named by the solver */
    double seconds;          /* the estimate: it ranks candidates across solvers */
    int64_t scratch_bytes;
    struct packing packing;
};

/* Collects offers. It keeps the most promising of those that suit the caller's options, so offer freely. */
struct offers;
void lt_offer(struct offers *offers, const struct offer *offer);

struct lathe_plan {
    const struct solver *solver;
    struct task task;
    struct offer offer;
    struct lathe_plan_info info;
    void *state; /* solver->state_bytes, zeroed, for `prepare` to fill; it must own nothing */
    struct launches launches;
    char passed_over[512];
};

/* Device addresses, validated; 0 for what the problem lacks. `w` is the packed weights, or with packed=0 the caller's
 * own, and only then is there a `bias`. Packed weights are aligned to BUFFER_ALIGNMENT, scratch and a caller's
 * quantised w to 16, the rest only to their element. `residual` may equal `y`. */
struct operands {
    uint64_t x, w, bias, residual, y, scratch;
};

struct solver {
    const char *name;
    unsigned families; /* enum family: for other problems it is not even listed */
    bool plain;        /* speed-ups are over the first such solver in the table that runs the problem */
    /* On a back end that compiles nothing, `height` and `width` must only cut the input into pieces: a verdict holds
     * for all their values, since these follow the input's length. */
    const char *knobs[MAX_KNOBS];
    size_t state_bytes;
    bool any_shape;    /* it compiles nothing for a matmul's m or k, and takes those that keep changing */
    bool only_by_name; /* some input can take it outside the accuracy contract, so nothing chooses it for the caller */

    /* Calls lt_offer for each configuration and returns NULL, or returns why it cannot run the task. */
    const char *(*offer)(const struct task *task, struct offers *offers);
    /* Compiles and precomputes. May be NULL. Called from several threads at once. */
    lathe_status (*prepare)(struct lathe_plan *plan);
    /* Allocates nothing. The caller orders it after earlier work; it puts barriers between its own passes. */
    lathe_status (*enqueue)(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands);
};

/* Tells the stream what the run will cost, so that it can cut a long one short of a driver's watchdog. */
static inline lathe_status plan_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                                        const struct operands *operands) {
    stream->launches = &plan->launches;
    const lathe_status status = plan->solver->enqueue(stream, plan, operands);
    stream->launches = NULL;
    return status;
}

#endif
