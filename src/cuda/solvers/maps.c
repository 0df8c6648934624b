/* kernels/maps.cu. */
#include "base/status.h"
#include "cuda/solvers/cost.h"
#include "cuda/solvers/table.h"
#include "cuda/solvers/tensors.h"

enum { RUN, THREADS, SPLITS };
enum { PART_BYTES = 16 };

struct state {
    struct cuda_kernel kernel;
    struct map_arguments arguments;
};

/* The longest run that never crosses the end of a channel, or of a line where x is walked. */
static int32_t run_of(const struct task *task) {
    const struct form *form = &task->form;
    return (op_rearranges(task->problem.op) ? form->axis[WIDTH].extent : form->y.group) % MAP_RUN ? 1 : MAP_RUN;
}

static const char *offer_map(const struct task *task, struct offers *offers) {
    const int64_t runs = y_elements(&task->form) / run_of(task);
    if (runs > MAX_SIZE - PASS_THREADS || lt_form_too_large(&task->form)) return "y has 2^31 runs of elements or more";
    const double bytes = (double)(task->shape.x_bytes + task->shape.y_bytes);
    lt_offer(offers, &(struct offer){{run_of(task), PASS_THREADS}, pass_seconds(task, (double)runs, 100, 2, bytes)});
    return NULL;
}

static const char *offer_normalise(const struct task *task, struct offers *offers) {
    const struct form *form = &task->form;
    const int64_t span = lt_problem_span(&task->problem), spans = y_elements(form) / span, runs = span / run_of(task);
    if (max64(span, form->batch * form->groups) > MAX_SIZE / 2)
        return "there are 2^30 channels or more, or a span is that long";
    const double x = (double)task->shape.x_bytes, y = (double)task->shape.y_bytes;
    for (int32_t threads = 64; threads <= 1024; threads *= 4)
        for (int32_t splits = 1; splits <= min64(threads, ceil_div(runs, threads)) && spans * splits <= MAX_SIZE;
             splits *= 2) {
            const double all = (double)(spans * splits * threads),
                         laps = (double)ceil_div(runs, (int64_t)splits * threads);
            const double first = pass_seconds(task, all, 300 + 60 * laps, ceil(laps / 4), x);
            const double second = pass_seconds(task, all, 300 + 80 * laps, laps, x + y);
            lt_offer(offers, &(struct offer){{run_of(task), threads, splits},
                                             first + second - (splits == 1) * LAUNCH_CYCLES / CLOCK,
                                             splits > 1 ? spans * splits * PART_BYTES : 0});
        }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    const struct task *task = &plan->task;
    const struct lathe_problem *problem = &task->problem;
    const struct form *form = &task->form;
    const int32_t *knob = plan->offer.knob;
    struct state *state = plan->state;
    const bool is_map = task->family == FAMILY_MAP;
    const int64_t span = is_map ? y_elements(form) : lt_problem_span(problem), runs = span / knob[RUN],
                  splits = max64(knob[SPLITS], 1);
    state->arguments =
        (struct map_arguments){lt_cu_target(task),
                               .plane_step = form->x.group,
                               .step = {form->x.axis[DEPTH], form->x.axis[HEIGHT], form->x.axis[WIDTH]},
                               .x_type = problem->x_type,
                               .w_type = problem->w_type,
                               .gain = problem->gain,
                               .rearranges = op_rearranges(problem->op),
                               .softmax = problem->op == LATHE_SOFTMAX,
                               .parameter = problem->op == LATHE_GROUP_NORM ? problem->epsilon : problem->scale,
                               .runs = runs,
                               .split_runs = ceil_div(runs, splits),
                               .span_planes = span / form->y.group,
                               .channels = lt_cu_divisor(form->groups),
                               .plane_runs = lt_cu_divisor(form->y.group / knob[RUN]),
                               .height = lt_cu_divisor(form->axis[HEIGHT].extent),
                               .width = lt_cu_divisor(ceil_div(form->axis[WIDTH].extent, knob[RUN])),
                               .splits = lt_cu_divisor(splits)};
    state->kernel =
        (struct cuda_kernel){NULL, is_map ? ceil_div(runs, knob[THREADS]) : y_elements(form) / span * splits,
                             knob[THREADS], is_map ? 0 : WARP * PART_BYTES};
    char name[32];
    (void)snprintf(name, sizeof name, "%s_%d", plan->solver->name, knob[RUN]);
    return lt_cu_find(task->device, "maps", name, &state->kernel);
}

static lathe_status enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                            const struct operands *operands) {
    const struct state *state = plan->state;
    struct map_arguments a = state->arguments;
    bind_target(&a.y, operands);
    a.x = operands->x;
    a.w = operands->w;
    a.bias = operands->bias;
    a.parts = operands->scratch;
    a.first_pass = a.splits.value > 1;
    if (a.first_pass) TRY(lt_cu_launch(stream, &state->kernel, &a));
    a.first_pass = false;
    return lt_cu_launch(stream, &state->kernel, &a);
}

const struct solver lt_cu_map = {"map",
                                 FAMILY_MAP,
                                 .plain = true,
                                 .knobs = {"run", "threads"},
                                 .state_bytes = sizeof(struct state),
                                 .offer = offer_map,
                                 .prepare = prepare,
                                 .enqueue = enqueue};
const struct solver lt_cu_normalise = {"normalise",
                                       FAMILY_NORM,
                                       .plain = true,
                                       .knobs = {"run", "threads", "splits"},
                                       .state_bytes = sizeof(struct state),
                                       .offer = offer_normalise,
                                       .prepare = prepare,
                                       .enqueue = enqueue};
