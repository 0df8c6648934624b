#include "base/arith.h"
#include "base/status.h"
#include "plan/candidate.h"
#include "plan/judge.h"
#include "plan/plan.h"
#include "plan/weights.h"

struct pass {
    enum pattern pattern;
    bool bare;       /* on y=f32 act=none, so that neither rounding nor the activation hides a fault in the sum */
    bool misaligned; /* kernels take another path for tensors that wide loads do not suit */
};

static const struct pass passes[] = {
    {PATTERN_INTEGERS, .bare = true},
    {PATTERN_HUGE, .bare = true},
    {PATTERN_TINY, .bare = true, .misaligned = true},
    {PATTERN_RANDOM, .bare = true}, /* the RMS limit applies to bare sums only */
    {PATTERN_RANDOM},
};

static lathe_status try_candidate(struct rig *rig, struct judge *judge, const struct pass *pass,
                                  struct candidate *candidate) {
    struct lathe_trial *trial = &candidate->trial;
    const void *y;
    const char *overrun;
    TRY(lt_rig_run(rig, pass->bare && candidate->bare ? candidate->bare : candidate->plan, &y, &overrun));
    if (overrun) (void)snprintf(trial->note, sizeof trial->note, "wrote outside %s", overrun);
    if (overrun || !lt_judge(judge, y, trial)) trial->verdict = LATHE_VERDICT_WRONG;
    return lt_ok();
}

static bool share_weights(const struct candidate *a, const struct candidate *b) {
    return a->plan && b->plan && lt_packing_equal(&a->offer.packing, &b->offer.packing);
}

/* Takes the candidates packing by packing, since packing can cost more than a run. */
static lathe_status try_all(struct rig *rig, struct judge *judge, const struct pass *pass, struct candidate *candidates,
                            size_t count, const struct progress *progress) {
    for (size_t first = 0, done = 0; first < count; first++) {
        bool seen = false;
        for (size_t i = 0; i < first && !seen; i++) seen = share_weights(&candidates[i], &candidates[first]);
        for (size_t i = first; i < count && !seen; i++) {
            if (!share_weights(&candidates[first], &candidates[i]) || !candidate_is_ok(&candidates[i])) continue;
            TRY(try_candidate(rig, judge, pass, &candidates[i]));
            report_progress(progress,
                            ((double)(pass - passes) + (double)++done / (double)count) / (int)COUNT_OF(passes));
        }
    }
    return lt_ok();
}

lathe_status lt_verify(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                       const struct progress *progress) {
    const struct task bare = lt_task_bare(task);
    const uint64_t seed = progress->options->seed;
    for (const struct pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        const bool same_as_next = pass->pattern == PATTERN_RANDOM && pass->bare && task->problem.y_type == LATHE_F32 &&
                                  task->problem.activation == LATHE_NO_ACTIVATION;
        if (same_as_next) continue;
        const struct task *variant = pass->bare ? &bare : task;
        TRY(lt_rig_load(rig, variant, pass->pattern, seed, pass->misaligned));
        struct judge judge;
        lathe_status status = lt_judge_open(&judge, &variant->problem, pass->pattern, &rig->inputs, seed);
        if (!status.code) status = try_all(rig, &judge, pass, candidates, count, progress);
        lt_judge_close(&judge);
        TRY(status);
    }
    return lt_ok();
}
