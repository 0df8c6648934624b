/* The maps. An item is a stretch of y; for a group_norm or a softmax, whole spans, which it first takes statistics of.
 */
#include "base/arith.h"
#include "base/status.h"
#include "cpu/cost.h"
#include "cpu/solvers/solvers.h"

enum { THREADS };
enum { ITEM_ELEMENTS = 8 << 10 };

struct state {
    struct job job;
    int64_t unit;     /* the elements of y that no item cuts through */
    int64_t stretch;  /* of an item */
    int64_t elements; /* of y */
};

/* From element `first` of y, as far as each operand keeps one step, but not past `end`. */
static struct mapping mapping_from(const struct worker *worker, int64_t first, int64_t end) {
    const struct lathe_problem *p = &worker->task->problem;
    const struct form *form = &worker->task->form;
    const int64_t pixels = form->y.group, channel = first / pixels % form->groups;
    const bool across_channels = pixels == 1 && !op_rearranges(p->op), by_element = p->gain == LATHE_GAIN_PER_ELEMENT;
    struct mapping m = {.x = {worker->x, p->x_type, first, 1}, .first = first, .count = end - first, .repeat = 1};
    if (p->gain)
        m.w = (struct strand){worker->w, p->w_type, by_element ? first : channel, by_element || across_channels};
    if (p->bias) m.bias = (struct strand){worker->bias, LATHE_F32, channel, across_channels};
    if (p->bias || p->gain == LATHE_GAIN_PER_CHANNEL)
        m.count = min64(m.count, across_channels ? form->groups - channel : pixels - first % pixels);
    if (!op_rearranges(p->op)) return m;

    m.count = min64(m.count, form->axis[WIDTH].extent - first % form->axis[WIDTH].extent);
    m.repeat = form->axis[WIDTH].phases;
    m.x.step = form->x.axis[WIDTH];
    m.x.first = first / form->y.batch * form->x.batch + channel * form->x.group;
    for (int a = WIDTH; a >= DEPTH; a--)
        m.x.first += take_digit(&first, form->axis[a].extent) / form->axis[a].phases * form->x.axis[a];
    return m;
}

static void apply(const struct worker *worker, struct curve curve, int64_t first, int64_t end) {
    while (first < end) {
        struct mapping mapping = mapping_from(worker, first, end);
        mapping.curve = curve;
        worker->kernels->map(&worker->sink, &mapping);
        first += mapping.count;
    }
}

static void run(const struct worker *worker, int64_t item) {
    const struct state *state = worker->state;
    const struct lathe_problem *problem = &worker->task->problem;
    const int64_t first = item * state->stretch, end = min64(first + state->stretch, state->elements);
    if (worker->task->family == FAMILY_MAP)
        apply(worker, (struct curve){.factor = problem->scale}, first, end);
    else
        for (int64_t span = first; span < end; span += state->unit)
            apply(worker, worker->kernels->fit(problem, worker->x, span, state->unit), span, span + state->unit);
}

static struct state state_of(const struct task *task, int64_t threads) {
    const struct form *form = &task->form;
    const int64_t unit = task->family == FAMILY_NORM ? lt_problem_span(&task->problem) : form->axis[WIDTH].phases;
    const int64_t stretch = round_up(ITEM_ELEMENTS, unit), elements = form->batch * form->y.batch;
    return (struct state){{{threads, ceil_div(elements, stretch)}, run}, unit, stretch, elements};
}

static const char *offer(const struct task *task, struct offers *offers) {
    const double passes = task->family == FAMILY_NORM ? 3 : 1;
    const double bytes = (double)(task->shape.x_bytes + task->shape.y_bytes);
    for (int64_t threads = 0; (threads = lt_cpu_next_threads(task, threads));) {
        const struct state state = state_of(task, threads);
        const double vectors = (double)ceil_div(state.elements, machine_of(task)->kernels->lanes);
        const double cycles =
            passes * vectors * 4 * rates_of(task)->move + lt_cpu_tensor_cycles(task, &state.job.team, bytes, bytes);
        lt_cpu_offer(task, &state.job.team, cycles, &(struct offer){{[THREADS] = (int32_t)threads}}, offers);
    }
    return NULL;
}

static lathe_status prepare(struct lathe_plan *plan) {
    *(struct state *)plan->state = state_of(&plan->task, plan->offer.knob[THREADS]);
    return lt_ok();
}

#define MAP_SOLVER                                                                                                     \
    .plain = true, .knobs = {"threads"}, .state_bytes = sizeof(struct state), .offer = offer, .prepare = prepare,      \
    .enqueue = lt_cpu_enqueue

const struct solver lt_cpu_map = {.name = "map", .families = FAMILY_MAP, MAP_SOLVER};
const struct solver lt_cpu_normalise = {.name = "normalise", .families = FAMILY_NORM, MAP_SOLVER};
