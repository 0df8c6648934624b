/* map.comp and normalise.comp. Both are limited by memory, so their sizes and channels are all push constants, and a
 * model's layers share a few pipelines. */
#include "base/number.h"
#include "base/status.h"
#include "vulkan/solvers/cost.h"
#include "vulkan/solvers/kernel.h"
#include "vulkan/solvers/table.h"

#include <math.h>

enum { RUN, THREADS, SPLITS };
enum { WIDE = 4, LOADS_IN_FLIGHT = 4, STATISTICS_BYTES = 16 };

struct state {
    struct kernel first_pass, kernel;
};

/* The runs of one channel. */
static struct grid runs_of(const struct task *task, int64_t run) {
    const struct form_axis *axis = task->form.axis;
    if (!op_rearranges(task->problem.op)) return (struct grid){{1, 1, task->form.y.group / run}};
    return (struct grid){{axis[DEPTH].extent, axis[HEIGHT].extent, axis[WIDTH].extent / run}};
}

static int64_t workgroups_of(const struct task *task, const int32_t *knob) {
    const int64_t elements = y_elements(&task->form);
    if (task->family == FAMILY_MAP) return ceil_div(elements / knob[RUN], knob[THREADS]);
    return elements / lt_problem_span(&task->problem) * knob[SPLITS];
}

static double seconds_of(const struct task *task, const int32_t *knob, double bytes, double sweeps) {
    const double workgroups = (double)workgroups_of(task, knob);
    const double runs = (double)y_elements(&task->form) / knob[RUN] / workgroups;
    const double levels = task->family == FAMILY_NORM ? log2(knob[THREADS]) : 0;
    const struct work work = {.workgroups = workgroups,
                              .threads = knob[THREADS],
                              .registers = 40,
                              .instructions = sweeps * runs * (30 + 8 * knob[RUN]) + 10 * levels * knob[THREADS],
                              .stages = sweeps * ceil(runs / knob[THREADS] / LOADS_IN_FLIGHT),
                              .turns = levels,
                              .memory_bytes = bytes,
                              .cold = true};
    return lt_vk_seconds(gpu_of(task->device), &work);
}

static void offer_splits(const struct task *task, struct offer offer, struct offers *offers) {
    const double x = (double)task->shape.x_bytes, y = (double)task->shape.y_bytes;
    const double span_bytes = (double)(lt_problem_span(&task->problem) * type_bytes(task->problem.x_type));
    int32_t *knob = offer.knob;
    for (knob[SPLITS] = 1; knob[SPLITS] <= knob[THREADS] && workgroups_of(task, knob) <= UINT32_MAX;
         knob[SPLITS] *= 4) {
        /* One pass finds its span in the cache the second time, unless too many threads' spans are under way at once.
         */
        const double kept = fmin(1, 128 * knob[THREADS] / span_bytes);
        offer.scratch_bytes = knob[SPLITS] > 1 ? workgroups_of(task, knob) * STATISTICS_BYTES : 0;
        offer.seconds = knob[SPLITS] > 1 ? seconds_of(task, knob, x, 1) + seconds_of(task, knob, x + y, 1)
                                         : seconds_of(task, knob, x * (2 - kept) + y, 2);
        lt_offer(offers, &offer);
    }
}

static const char *offer(const struct task *task, struct offers *offers) {
    const char *refusal = lt_vk_too_large(task);
    if (refusal) return refusal;
    const struct form *form = &task->form;
    const bool is_map = task->family == FAMILY_MAP;
    const int64_t counted =
        is_map ? y_elements(form) : max64(lt_problem_span(&task->problem), form->batch * form->groups);
    const int64_t most_threads = min64(is_map ? 256 : 1024, max_threads(gpu_of(task->device)));
    for (int32_t run = 1; run <= WIDE && runs_of(task, 1).size[WIDTH] % run == 0; run *= WIDE)
        for (int32_t threads = is_map ? SIMPLE_THREADS : 64; threads <= most_threads; threads *= 2) {
            if (counted / (is_map ? run : 1) > INT32_MAX) continue;
            struct offer made = {{run, threads, 1}};
            made.seconds = seconds_of(task, made.knob, (double)(task->shape.x_bytes + task->shape.y_bytes), 1);
            if (is_map)
                lt_offer(offers, &made);
            else
                offer_splits(task, made, offers);
        }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    struct constants constants = lt_vk_constants(task);
    constants.GROUPS = constants.BATCHED = constants.SMALL_X = 0;
    constants.GATHER = op_rearranges(task->problem.op);
    constants.RANK = constants.GATHER ? AXES : 1;
    constants.THREADS = knob[THREADS];
    constants.RUN = knob[RUN];
    constants.SPLITS = knob[SPLITS];
    constants.W_TYPE = task->problem.w_type;
    constants.GAIN = task->problem.gain;
    constants.BIAS = task->problem.bias;
    constants.SOFTMAX = task->problem.op == LATHE_SOFTMAX;
    const struct shader *shader = task->family == FAMILY_MAP ? &lt_shader_map : &lt_shader_normalise;
    state->first_pass.workgroups = state->kernel.workgroups = workgroups_of(task, knob);
    TRY(lt_vk_pipeline(gpu_of(task->device), shader, &constants, &state->kernel.pipeline));
    constants.FIRST_PASS = true;
    return knob[SPLITS] > 1 ? lt_vk_pipeline(gpu_of(task->device), shader, &constants, &state->first_pass.pipeline)
                            : lt_ok();
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct lathe_problem *problem = &plan->task.problem;
    const struct form *form = &plan->task.form;
    const struct state *state = plan->state;
    const int32_t *knob = plan->offer.knob;
    const struct grid runs = runs_of(&plan->task, knob[RUN]);
    struct arguments arguments = lt_vk_arguments(&plan->task, operands, runs);
    arguments.row_count = form->groups;
    arguments.first_row = f32_bits(problem->op == LATHE_GROUP_NORM ? problem->epsilon : problem->scale);
    for (int a = 0; a < AXES; a++) {
        arguments.out_size[a] = (int32_t)runs.size[a];
        arguments.in_size[a] = (int32_t)form->x.axis[a];
    }
    if (plan->task.family == FAMILY_MAP) {
        arguments.count = y_elements(form) / knob[RUN];
        arguments.batch = form->x.group;
    } else {
        arguments.count = lt_problem_span(problem) / knob[RUN];
        arguments.batch = lt_problem_span(problem) / form->y.group;
        arguments.residual = operands->scratch;
    }
    if (knob[SPLITS] > 1) {
        TRY(launch(stream, &state->first_pass, arguments));
        stream_barrier(stream);
    }
    return launch(stream, &state->kernel, arguments);
}

#define MAP_SOLVER                                                                                                     \
    .plain = true, .state_bytes = sizeof(struct state), .offer = offer, .prepare = prepare, .enqueue = enqueue

const struct solver lt_vk_map = {.name = "map", .families = FAMILY_MAP, .knobs = {"run", "threads"}, MAP_SOLVER};
const struct solver lt_vk_normalise = {
    .name = "normalise", .families = FAMILY_NORM, .knobs = {"run", "threads", "splits"}, MAP_SOLVER};
