/* What the planner does to its candidates: verify them, then time them. */
#ifndef LATHE_PLAN_CANDIDATE_H
#define LATHE_PLAN_CANDIDATE_H

#include "plan/rig.h"

#include <stdio.h>

struct candidate {
    const struct solver *solver;
    struct offer offer;
    struct lathe_trial trial;
    struct lathe_plan *plan;
    struct lathe_plan *bare; /* the same with y=f32 act=none; NULL if `plan` is that already */
    bool was_centre;         /* of a step of the climb: see neighbours.h */
};

static inline bool candidate_is_ok(const struct candidate *candidate) {
    return candidate->trial.verdict == LATHE_VERDICT_OK;
}

static inline void candidate_refuse(struct candidate *candidate, const char *reason) {
    candidate->trial.verdict = LATHE_VERDICT_UNSUPPORTED;
    (void)snprintf(candidate->trial.note, sizeof candidate->trial.note, "%s", reason);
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

/* Runs the candidates that are ok on every pattern, and marks those that fail. It leaves random data in the rig,
 * and the judge for it. */
lathe_status lt_verify(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                       const struct progress *progress);

/* Judges what a run has left in the rig's y, and marks the candidate if that is wrong. */
lathe_status lt_judge_output(struct rig *rig, const struct lathe_plan *plan, struct candidate *candidate);

/* Times the candidates that are ok, on the data that lt_verify left, and judges what the fastest made of it. */
lathe_status lt_time(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                     const struct progress *progress);

#endif
