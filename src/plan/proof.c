/* A kernel is seldom compiled for the length of its input, so it is verified on the smallest stand-in for the problem
 * that runs the same configuration on the same compiled code. */
#include "plan/proof.h"

#include "base/arith.h"
#include "base/status.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "plan/planner.h"

enum {
    FEWEST_POSITIONS = 1024,
    /* Axes shrink by multiples of this, so that rows keep their alignment and vectors their remainders. */
    AXIS_UNIT = 16,
    MOST_BYTES_IN_COMPANY = 64 << 20,
};

static const lathe_status needs_to_be_alone = {LATHE_OUT_OF_MEMORY, "it must be verified alone"};

static int64_t halving_of(int64_t length) { return length / 2 / AXIS_UNIT * AXIS_UNIT; }

/* How many positions a kernel walks along an axis. */
static int64_t length_of(const struct lathe_problem *problem, int axis) {
    return problem->op == LATHE_CONV ? lt_problem_out_size(problem, axis) : problem->in[axis];
}

static int64_t positions_of(const struct lathe_problem *problem) {
    int64_t all = 1;
    for (int a = 0; a < problem->rank; a++) all *= length_of(problem, a);
    return all;
}

/* Halves axes until an image has no more than `positions`, and then cuts the batch to fit. The innermost axis goes
 * last, because tiles are often fitted to it. */
static struct lathe_problem shrunk(const struct lathe_problem *whole, int64_t positions) {
    struct lathe_problem problem = *whole;
    if (problem.op == LATHE_MATMUL) {
        while (problem.n > positions / 4) problem.n -= halving_of(problem.n);
        return problem;
    }
    for (int a = 0; a < problem.rank; a++)
        while (positions_of(&problem) > positions) {
            const int64_t cut = halving_of(length_of(&problem, a)) * (problem.op == LATHE_CONV ? problem.stride[a] : 1);
            if (!cut || cut >= problem.in[a]) break;
            problem.in[a] -= cut;
        }
    problem.batch = min64(problem.batch, max64(2, positions / positions_of(&problem)));
    return problem;
}

/* Leaves `twin` without a plan unless the stand-in runs just what the candidate does. */
static lathe_status find_twin(const struct task *stand_in, const struct candidate *candidate, struct candidate *twin) {
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct match match;
    char pattern[LATHE_CONFIG_TEXT_SIZE];
    lt_config_pattern(stand_in->device, candidate->solver, candidate->trial.plan.config, pattern);
    TRY(lt_offer_find(stand_in, candidate->solver, pattern, &options, &match));
    if (!match.found) return lt_ok();
    *twin = lt_candidate(candidate->solver, &match.offer);
    TRY(lt_candidate_build(stand_in, twin, false));
    if (twin->plan && twin->plan->launches.fingerprint != candidate->plan->launches.fingerprint)
        lt_candidate_release(twin);
    return lt_ok();
}

static lathe_status find_stand_in(const struct task *task, struct candidate *candidate, struct task *stand_in,
                                  struct candidate *twin) {
    struct lathe_plan_options options = lathe_plan_defaults();
    options.scratch_limit = task->scratch_limit; /* solvers size their passes by it */
    size_t tried_bytes = 0;
    const bool fixed = lt_config_fixing(candidate->trial.plan.config);
    for (int64_t positions = FEWEST_POSITIONS; !fixed && positions < MAX_ELEMENTS; positions *= 2) {
        const struct lathe_problem problem = shrunk(&task->problem, positions);
        /* Reflecting and wrapping need an input as long as the padding. */
        if (lt_task(task->device, &problem, &options, stand_in).code) continue;
        if (stand_in->shape.x_bytes == task->shape.x_bytes) break;
        if (stand_in->shape.x_bytes == tried_bytes || stand_in->family != task->family) continue;
        tried_bytes = stand_in->shape.x_bytes;
        TRY(find_twin(stand_in, candidate, twin));
        if (twin->plan) return lt_ok();
    }
    *stand_in = *task;
    *twin = lt_candidate(candidate->solver, &candidate->offer);
    return lt_ok();
}

static lathe_status verify(const struct subject *subject, struct candidate *candidate) {
    struct lathe_survey_options options = lathe_survey_defaults();
    options.timed = false;
    options.repeats = LATHE_AUTOMATIC_REPEATS;
    struct task stand_in;
    struct candidate twin = {0};
    lathe_status status = find_stand_in(subject->task, candidate, &stand_in, &twin);
    if (!status.code && subject->in_company && task_bytes(&stand_in) > MOST_BYTES_IN_COMPANY)
        status = needs_to_be_alone;
    if (!status.code) status = lt_examine(&stand_in, &twin, 1, &options);
    lt_candidate_release(&twin);
    TRY(status);
    if (candidate_is_ok(&twin)) {
        lt_lore_accept(subject, candidate, &stand_in);
    } else {
        candidate_refuse(candidate, twin.trial.note);
        candidate->trial.verdict = twin.trial.verdict;
    }
    return lt_ok();
}

lathe_status lt_prove(const struct subject *subject, struct candidate *candidate) {
    if (!lt_lore_screen(subject, candidate)) return lt_ok();
    if (lt_lore_has_passed(subject, candidate)) { /* the usual case, which writes nothing */
        TRY(lt_candidate_build(subject->task, candidate, false));
        if (candidate->plan && lt_lore_is_right(subject, candidate)) return lt_ok();
    }
    if (subject->in_company && lt_lore_crashes(subject, candidate)) return needs_to_be_alone;
    lt_lore_begin_trial(subject, candidate); /* a driver's compiler can crash too */
    lathe_status status = lt_candidate_build(subject->task, candidate, false);
    if (!status.code && candidate_is_ok(candidate) && !lt_lore_is_right(subject, candidate))
        status = verify(subject, candidate);
    lt_lore_end_trial(subject, candidate, status);
    if (!status.code && !candidate_is_ok(candidate)) lt_lore_reject(subject, candidate);
    return status;
}
