/* A survey: gather offers, build the promising ones, verify, time, choose. It always measures afresh. */
#include "plan/planner.h"

#include "base/arith.h"
#include "base/status.h"
#include "plan/neighbours.h"
#include "plan/offers.h"
#include "plan/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct lathe_survey_options lathe_survey_defaults(void) {
    struct lathe_survey_options options = {.plan = lathe_plan_defaults(), .timed = true, .seed = 1};
    options.plan.effort = LATHE_MEASURE;
    return options;
}

struct candidate lt_candidate(const struct solver *solver, const struct offer *offer) {
    return (struct candidate){
        solver, *offer, {.plan = lt_plan_info(solver, offer), .estimated_seconds = offer->seconds}};
}

static lathe_status add_offers(struct lathe_survey *survey, const struct offers *offers) {
    const size_t added = offers->count ? offers->count : 1;
    struct candidate *all = realloc(survey->candidates, (survey->count + added) * sizeof *all);
    if (!all) return lt_out_of_memory();
    survey->candidates = all;
    for (size_t i = 0; i < offers->count; i++) all[survey->count++] = lt_candidate(offers->solver, &offers->kept[i]);
    if (offers->count) return lt_ok();
    all[survey->count] = (struct candidate){offers->solver, .trial.plan.solver = offers->solver->name};
    candidate_refuse(&all[survey->count++], offers->refusal);
    return lt_ok();
}

lathe_status lt_survey_gather(struct lathe_survey *survey, const struct lathe_plan_options *options) {
    const struct task *task = &survey->task;
    bool named_one_exists = !options->solver;
    for (const struct solver *const *solver = task->device->solvers; *solver; solver++) {
        if (options->solver && strcmp(options->solver, (*solver)->name) != 0) continue;
        named_one_exists = true;
        struct offers offers = {.solver = *solver, .refusal = "is for other kinds of problem"};
        const bool applies = (*solver)->families & task->family;
        const bool withheld = (*solver)->only_by_name && !options->solver;
        if (withheld) offers.refusal = "runs only when it is named, since it can miss the accuracy contract";
        lathe_status status = applies && !withheld ? lt_offers_collect(task, *solver, options, &offers) : lt_ok();
        if (!status.code && (applies || options->solver)) status = add_offers(survey, &offers);
        free(offers.kept);
        TRY(status);
    }
    return named_one_exists ? lt_ok()
                            : FAIL(LATHE_BAD_ARGUMENT, "solver=%s: %s has none of that name", options->solver,
                                   task->device->info.name);
}

lathe_status lt_survey_insert(struct lathe_survey *survey, size_t at, struct candidate candidate) {
    struct candidate *all = realloc(survey->candidates, (survey->count + 1) * sizeof *all);
    if (!all) return lt_out_of_memory();
    memmove(all + at + 1, all + at, (survey->count++ - at) * sizeof *all);
    all[at] = candidate;
    survey->candidates = all;
    return lt_ok();
}

struct candidate *lt_survey_find(const struct lathe_survey *survey, const struct solver *solver,
                                 const struct offer *offer) {
    for (struct candidate *c = survey->candidates; c < survey->candidates + survey->count; c++)
        if (c->solver == solver && !memcmp(c->offer.knob, offer->knob, sizeof offer->knob)) return c;
    return NULL;
}

struct candidate *lt_survey_best(const struct lathe_survey *survey, const struct solver *solver, bool by_measurement) {
    struct candidate *best = NULL;
    for (struct candidate *c = survey->candidates; c < survey->candidates + survey->count; c++) {
        if (!candidate_is_ok(c) || (solver && c->solver != solver)) continue;
        if (!best || (by_measurement ? c->trial.seconds < best->trial.seconds : c->offer.seconds < best->offer.seconds))
            best = c;
    }
    return best;
}

/* The further a solver's best estimate is behind, the fewer of its configurations are worth compiling. */
static double share_of_candidates(double behind, uint32_t candidates) {
    return fmax(candidates / pow(behind, 5), behind <= 2 ? 2 : 1);
}

void lt_survey_drop_hopeless(struct lathe_survey *survey, uint32_t candidates) {
    const struct candidate *best = lt_survey_best(survey, NULL, false);
    if (!best || best->offer.seconds <= 0) return;
    const double least = best->offer.seconds;
    size_t kept = 0;
    for (size_t i = 0, first = 0; i < survey->count; i++) {
        const struct candidate candidate = survey->candidates[i];
        if (!kept || survey->candidates[first].solver != candidate.solver) first = kept;
        const double behind = (first < kept ? survey->candidates[first] : candidate).offer.seconds / least;
        if (first == kept || (double)(kept - first) < share_of_candidates(behind, candidates))
            survey->candidates[kept++] = candidate;
    }
    survey->count = kept;
}

lathe_status lt_candidate_build(const struct task *task, struct candidate *candidate, bool bare) {
    struct lathe_plan **plan = bare ? &candidate->bare : &candidate->plan;
    if (*plan || !candidate_is_ok(candidate) || (bare && task_is_bare(task))) return lt_ok();
    const struct task variant = bare ? lt_task_bare(task) : *task;
    const lathe_status status = lt_plan_build(&variant, candidate->solver, &candidate->offer, plan);
    if (status.code != LATHE_UNSUPPORTED) return status;
    candidate_refuse(candidate, status.message); /* a pipeline that the driver will not build costs only this one */
    return lt_ok();
}

static lathe_status build(const struct task *task, struct candidate *candidates, size_t count) {
    lathe_status failure = lt_ok();
#pragma omp parallel for schedule(dynamic) if (count > 1 && task->device->backend->trace) /* so it compiles */
    for (size_t i = 0; i < count; i++) {
        lathe_status status = lt_candidate_build(task, &candidates[i], false);
        if (!status.code) status = lt_candidate_build(task, &candidates[i], true);
        if (!status.code) continue;
#pragma omp critical /* unnamed: the lock of a named one would be exported */
        failure = status;
    }
    return failure;
}

lathe_status lt_examine(const struct task *task, struct candidate *candidates, size_t count,
                        const struct lathe_survey_options *options) {
    TRY(build(task, candidates, count));
    int64_t scratch_bytes = 0, packed_bytes = 0, built = 0;
    for (const struct candidate *c = candidates; c < candidates + count; c++) {
        if (!candidate_is_ok(c)) continue;
        scratch_bytes = max64(scratch_bytes, c->offer.scratch_bytes);
        packed_bytes = max64(packed_bytes, c->offer.packing.bytes);
        built++;
    }
    if (!built) return lt_ok();
    const struct progress verifying = {options, 0.3, options->timed ? 0.7 : 1}, timing = {options, verifying.to, 1};
    struct rig rig;
    lathe_status status = lt_rig_open(&rig, task, scratch_bytes, packed_bytes);
    if (!status.code) status = lt_verify(&rig, task, candidates, count, &verifying);
    if (!status.code && options->timed) status = lt_time(&rig, task, candidates, count, &timing);
    lt_rig_close(&rig);
    return status;
}

/* Goes down the ranking until one passes, and forgets those that it never reached. */
static lathe_status examine_until_one_passes(struct lathe_survey *survey, const struct lathe_survey_options *options) {
    struct candidate *next;
    while ((next = lt_survey_best(survey, NULL, false)) && !next->plan)
        TRY(lt_examine(&survey->task, next, 1, options));
    size_t kept = 0;
    for (size_t i = 0; i < survey->count; i++)
        if (survey->candidates[i].plan || !candidate_is_ok(&survey->candidates[i]))
            survey->candidates[kept++] = survey->candidates[i];
    survey->count = kept;
    return lt_ok();
}

/* With no times to go by it takes one step, from the untuned choice, so that what only a climb reaches is checked too.
 */
static lathe_status climb(struct lathe_survey *survey, const struct lathe_survey_options *options) {
    struct lathe_survey_options quiet = *options;
    quiet.progress = NULL;
    for (uint32_t step = 0; step < lt_climbing_steps(&options->plan); step++) {
        const struct candidate *best = lt_survey_best(survey, NULL, options->timed);
        if (!best) break;
        size_t champion = best - survey->candidates, added;
        TRY(lt_survey_add_neighbours(survey, champion + 1, &options->plan, &added));
        if (added) TRY(lt_examine(&survey->task, survey->candidates + champion, 1 + added, &quiet));
        if (!options->timed) break;
    }
    return lt_ok();
}

static void choose(struct lathe_survey *survey, bool timed) {
    struct candidate *best = lt_survey_best(survey, NULL, timed), *baseline = NULL;
    if (!best) return;
    best->trial.chosen = true;
    lt_survey_best(survey, NULL, false)->trial.estimated = true;
    for (size_t i = 0; i < survey->count && !baseline; i++)
        if (survey->candidates[i].solver->plain) baseline = lt_survey_best(survey, survey->candidates[i].solver, timed);
    if (baseline) baseline->trial.baseline = true;
}

static lathe_status conduct(struct lathe_survey *survey, const struct lathe_survey_options *options) {
    TRY(lt_survey_gather(survey, &options->plan));
    if (options->plan.effort == LATHE_ESTIMATE) {
        TRY(examine_until_one_passes(survey, options));
    } else {
        if (options->timed && options->plan.candidates != UINT32_MAX)
            lt_survey_drop_hopeless(survey, options->plan.candidates);
        TRY(lt_examine(&survey->task, survey->candidates, survey->count, options));
        TRY(climb(survey, options));
    }
    choose(survey, options->timed);
    return lt_ok();
}

lathe_status lathe_survey_create(struct lathe_device *device, const struct lathe_problem *problem,
                                 const struct lathe_survey_options *options, struct lathe_survey **survey) {
    REQUIRE(survey);
    *survey = NULL;
    REQUIRE(device);
    REQUIRE(problem);
    const struct lathe_survey_options chosen = options ? *options : lathe_survey_defaults();
    struct lathe_survey *made = calloc(1, sizeof *made);
    if (!made) return lt_out_of_memory();
    lathe_status status = lt_task(device, problem, &chosen.plan, &made->task);
    if (!status.code) status = conduct(made, &chosen);
    if (status.code)
        lathe_survey_destroy(made);
    else
        *survey = made;
    return status;
}

const struct lathe_trial *lathe_survey_trial(const struct lathe_survey *survey, size_t index) {
    return survey && index < survey->count ? &survey->candidates[index].trial : NULL;
}

const struct lathe_plan *lathe_survey_plan(const struct lathe_survey *survey, size_t index) {
    return survey && index < survey->count && candidate_is_ok(&survey->candidates[index])
               ? survey->candidates[index].plan
               : NULL;
}

void lt_candidate_release(struct candidate *candidate) {
    lathe_plan_destroy(candidate->plan);
    lathe_plan_destroy(candidate->bare);
    candidate->plan = candidate->bare = NULL;
}

void lt_survey_clear(struct lathe_survey *survey) {
    for (size_t i = 0; i < survey->count; i++) lt_candidate_release(&survey->candidates[i]);
    free(survey->candidates);
}

void lathe_survey_destroy(struct lathe_survey *survey) {
    if (survey) lt_survey_clear(survey);
    free(survey);
}

lathe_status lt_survey_failure(const struct lathe_survey *survey) {
    const struct lathe_trial *reason = NULL;
    for (const struct candidate *c = survey->candidates; c < survey->candidates + survey->count; c++)
        if (!reason || c->trial.verdict == LATHE_VERDICT_WRONG) reason = &c->trial;
    const char *device = survey->task.device->info.name;
    if (!reason)
        return FAIL(LATHE_UNSUPPORTED, "%s has no solver for the family %s", device, survey->task.shape.family);
    if (reason->verdict == LATHE_VERDICT_WRONG)
        return FAIL(LATHE_WRONG_RESULT, "no solver is right on %s; %s: %s", device, reason->plan.solver, reason->note);
    return FAIL(LATHE_UNSUPPORTED, "no solver can run this on %s; %s: %s", device, reason->plan.solver, reason->note);
}
