/* The steps of a survey, which choosing and tuning a plan take too. None of them uses wisdom. */
#ifndef LATHE_PLAN_PLANNER_H
#define LATHE_PLAN_PLANNER_H

#include "plan/candidate.h"

struct lathe_survey {
    struct task task;
    struct candidate *candidates;
    size_t count;
};

/* Adds each solver's most promising configurations, or its refusal. */
lathe_status lt_survey_gather(struct lathe_survey *survey, const struct lathe_plan_options *options);

lathe_status lt_survey_insert(struct lathe_survey *survey, size_t at, struct candidate candidate);

/* The candidate with that configuration, or NULL. */
struct candidate *lt_survey_find(const struct lathe_survey *survey, const struct solver *solver,
                                 const struct offer *offer);

/* Compiling is what tuning costs. A solver that is far behind keeps one configuration, for its row. */
void lt_survey_drop_hopeless(struct lathe_survey *survey, uint32_t candidates);

/* Among the candidates that are ok, or only those of one solver. NULL if there is none. */
struct candidate *lt_survey_best(const struct lathe_survey *survey, const struct solver *solver, bool by_measurement);

/* Says why no candidate is ok. */
lathe_status lt_survey_failure(const struct lathe_survey *survey);

/* Frees the candidates and their plans. */
void lt_survey_clear(struct lathe_survey *survey);

struct candidate lt_candidate(const struct solver *solver, const struct offer *offer);

/* Builds the plan or the bare one, if it lacks it. One that the driver will not build makes it unsupported. */
lathe_status lt_candidate_build(const struct task *task, struct candidate *candidate, bool bare);
void lt_candidate_release(struct candidate *candidate);

/* Builds, verifies and perhaps times the candidates that are ok. */
lathe_status lt_examine(const struct task *task, struct candidate *candidates, size_t count,
                        const struct lathe_survey_options *options);

#endif
