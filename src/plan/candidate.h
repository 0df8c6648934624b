/* What the planner does to its candidates: verify them, then time them. */
#ifndef LATHE_PLAN_CANDIDATE_H
#define LATHE_PLAN_CANDIDATE_H

#include "plan/rig.h"

struct candidate {
    const struct solver *solver;
    struct offer offer;
    struct lathe_trial trial;
    struct lathe_plan *plan;
    struct lathe_plan *bare; /* the same with y=f32 act=none; NULL if `plan` is that already */
};

static inline bool candidate_is_ok(const struct candidate *candidate) {
    return candidate->trial.verdict == LATHE_VERDICT_OK;
}

/* Reports one stage of a survey, which takes up the part of the whole between `from` and `to`. */
struct progress {
    const struct lathe_survey_options *options;
    double from, to;
};

static inline void report_progress(const struct progress *progress, double fraction) {
    const struct lathe_survey_options *options = progress->options;
    if (options->progress)
        options->progress(options->context, progress->from + fraction * (progress->to - progress->from));
}

/* Runs the candidates that are ok on every pattern, and marks those that fail. It leaves random data in the rig. */
lathe_status lt_verify(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                       const struct progress *progress);

/* Times the candidates that are ok, on the data that lt_verify left. */
lathe_status lt_time(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                     const struct progress *progress);

#endif
