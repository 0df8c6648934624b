/* Making a plan. The first of these that passes is taken: what this device chose for the same call before; the winner
 * of tuning, at this size or a near one; the cost model's choice at a near size; and the cost model's ranking. */
#include "plan/choose.h"

#include "base/hash.h"
#include "base/status.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/proof.h"
#include "plan/tune.h"
#include "plan/weights.h"

#include <string.h>

/* How far sizes may differ for one to borrow the other's choice. Further off, the cost model knows better. */
static const double TUNED_REACH = 4, ESTIMATED_REACH = 1.5;
/* What a kernel that is compiled and verified already may lose, by the cost model, to one that is not. */
static const double WORTH_REUSING = 1.2;

/* Kept for each call, so that the same one again needs neither wisdom nor a solver's search. */
struct choice {
    const struct solver *solver;
    struct offer offer;
    enum lathe_origin origin;
    double seconds;
};

static uint64_t memo_key(const struct subject *subject) {
    const char *const parts[] = {subject->kind, subject->size, subject->limits};
    const struct lathe_plan_options *options = subject->options;
    const uint64_t rest[] = {options->effort, (uintptr_t)(options->weights ? options->weights->packing.pack : NULL)};
    uint64_t key = lt_hash(0, rest, sizeof rest);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) key = lt_hash(key, parts[i], strlen(parts[i]));
    return key;
}

/* Hands over the candidate's plan if it is right. */
static lathe_status take_if_right(const struct subject *subject, struct candidate *candidate,
                                  struct lathe_plan **plan) {
    const lathe_status status = lt_prove(subject, candidate);
    if (!status.code && candidate_is_ok(candidate)) {
        *plan = candidate->plan;
        candidate->plan = NULL;
    }
    lt_candidate_release(candidate);
    return status;
}

/* The advised configuration, or at another size the best one that runs the same code. */
static lathe_status find_advised(const struct subject *subject, const struct advice *advice, double reach,
                                 struct match *match) {
    *match = (struct match){0};
    if (advice->ratio > reach) return lt_ok();
    TRY(lt_offer_find(subject->task, advice->solver, advice->config, subject->options, match));
    if (match->found || advice->ratio == 1) return lt_ok();
    char pattern[LATHE_CONFIG_TEXT_SIZE];
    lt_config_pattern(subject->task->device, advice->solver, advice->config, pattern);
    return strcmp(pattern, advice->config) != 0
               ? lt_offer_find(subject->task, advice->solver, pattern, subject->options, match)
               : lt_ok();
}

static lathe_status follow_tuning(const struct subject *subject, bool unlimited, struct lathe_plan **plan) {
    struct advice advice = lt_lore_advice(subject, true, unlimited);
    const bool borrowed = advice.ratio > 1;
    char *fixing = lt_config_fixing(advice.config);
    if (fixing && borrowed) *fixing = '0';
    struct match match;
    TRY(find_advised(subject, &advice, TUNED_REACH, &match));
    if (!match.found) return lt_ok();
    struct candidate candidate = lt_candidate(advice.solver, &match.offer);
    TRY(take_if_right(subject, &candidate, plan));
    if (!*plan) return lt_ok();
    (*plan)->info.origin = borrowed          ? LATHE_ORIGIN_BORROWED
                           : advice.finished ? LATHE_ORIGIN_TUNED
                                             : LATHE_ORIGIN_STOPPED;
    (*plan)->info.seconds = borrowed ? 0 : advice.seconds;
    return lt_ok();
}

/* `known` is the choice at a near size, or NULL. It goes first unless it is too far behind the best. */
static lathe_status go_down_ranking(const struct subject *subject, struct lathe_survey *survey, struct candidate *known,
                                    struct lathe_plan **plan) {
    TRY(lt_survey_gather(survey, subject->options));
    for (struct candidate *next; (next = lt_survey_best(survey, NULL, false));) {
        const double best = next->offer.seconds;
        if (known && candidate_is_ok(known) && known->offer.seconds <= WORTH_REUSING * best) next = known;
        TRY(take_if_right(subject, next, plan));
        if (!*plan) continue;
        /* A line for each of ever new shapes would fill the file, and few of them come again. */
        if (!subject->any_shape || lt_lore_advice(subject, false, false).ratio > ESTIMATED_REACH)
            lt_lore_advise(subject, false, next, best, true);
        return lt_ok();
    }
    return lt_survey_failure(survey);
}

/* No solver is searched while the choice at a near size keeps to the best time there, in proportion to the work. */
static lathe_status estimate(const struct subject *subject, struct lathe_plan **plan) {
    const struct advice advice = lt_lore_advice(subject, false, false);
    struct match match;
    TRY(find_advised(subject, &advice, ESTIMATED_REACH, &match));
    struct candidate known = match.found ? lt_candidate(advice.solver, &match.offer) : (struct candidate){0};
    if (match.found && (advice.ratio == 1 || match.offer.seconds <= WORTH_REUSING * advice.seconds * advice.growth))
        TRY(take_if_right(subject, &known, plan));
    if (*plan) return lt_ok();
    struct lathe_survey survey = {*subject->task};
    const lathe_status status = go_down_ranking(subject, &survey, match.found ? &known : NULL, plan);
    lt_survey_clear(&survey);
    return status;
}

static bool may_change_shape(const struct subject *subject) {
    return subject->task->problem.op == LATHE_MATMUL && !subject->task->problem.packed && !subject->options->solver &&
           !subject->options->config;
}

/* Leaves a shape with no plan unless it is one of a crowd, which would each be compiled for and verified. */
static lathe_status estimate_as_one_of_many(const struct subject *subject, struct lathe_plan **plan) {
    struct subject loose = lt_subject_of_any_shape(subject);
    if (lt_lore_admit_shape(&loose)) return lt_ok();
    struct lathe_plan_options options = *subject->options;
    for (const struct solver *const *solver = subject->task->device->solvers; *solver; solver++)
        if ((*solver)->any_shape) options.solver = (*solver)->name;
    loose.options = &options;
    const lathe_status status = estimate(&loose, plan);
    return status.code == LATHE_UNSUPPORTED || status.code == LATHE_WRONG_RESULT ? lt_ok() : status;
}

static lathe_status choose(const struct subject *subject, struct lathe_plan **plan) {
    if (subject->options->effort == LATHE_MEASURE) {
        const struct advice known = lt_lore_advice(subject, true, false);
        if (subject->options->retune || known.ratio > 1 || !known.finished) TRY(lt_tune(subject));
    }
    TRY(follow_tuning(subject, false, plan));
    if (!*plan && subject->limited) TRY(follow_tuning(subject, true, plan));
    if (!*plan && may_change_shape(subject)) TRY(estimate_as_one_of_many(subject, plan));
    return *plan ? lt_ok() : estimate(subject, plan);
}

static lathe_status recall_or_choose(const struct subject *subject, struct lathe_plan **plan) {
    struct lathe_device *device = subject->task->device;
    const uint64_t key = memo_key(subject);
    struct choice choice;
    if (!subject->options->retune && lt_memo_get(device, key, &choice, sizeof choice)) {
        TRY(lt_plan_build(subject->task, choice.solver, &choice.offer, plan));
        (*plan)->info.origin = choice.origin;
        (*plan)->info.seconds = choice.seconds;
        return lt_ok();
    }
    const lathe_status status = choose(subject, plan);
    if (!*plan) return status;
    choice = (struct choice){(*plan)->solver, (*plan)->offer, (*plan)->info.origin, (*plan)->info.seconds};
    const bool may_improve = subject->options->effort == LATHE_MEASURE && choice.origin != LATHE_ORIGIN_TUNED;
    if (!may_improve) lt_memo_put(device, key, &choice, sizeof choice);
    return lt_ok();
}

lathe_status lt_choose(const struct subject *subject, struct lathe_plan **plan) {
    const lathe_status status = recall_or_choose(subject, plan);
    if (!*plan) return status;
    lt_lore_passed_over(subject, (*plan)->passed_over, sizeof(*plan)->passed_over);
    if (!*(*plan)->passed_over && may_change_shape(subject)) {
        const struct subject loose = lt_subject_of_any_shape(subject);
        lt_lore_passed_over(&loose, (*plan)->passed_over, sizeof(*plan)->passed_over);
    }
    (*plan)->info.passed_over = (*plan)->passed_over;
    return lt_ok();
}
