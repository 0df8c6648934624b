#include "base/arith.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/status.h"
#include "plan/candidate.h"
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

/* A fault that strikes one run in ten escapes this many once in 150 times. */
enum { MOST_REPEATS = 48, FEWEST_REPEATS = 2 };
static const double REPEAT_SECONDS = 0.05, REPEAT_FLOPS = 2e8;

lathe_status lt_judge_output(struct rig *rig, const struct lathe_plan *plan, struct candidate *candidate) {
    struct lathe_trial *trial = &candidate->trial;
    const void *y;
    const char *overrun;
    TRY(lt_rig_fetch(rig, plan, &y, &overrun));
    if (overrun) (void)snprintf(trial->note, sizeof trial->note, "wrote outside %s", overrun);
    if (overrun || !lt_judge(&rig->judge, y, trial)) trial->verdict = LATHE_VERDICT_WRONG;
    return lt_ok();
}

static uint64_t hash_of_y(const struct rig *rig) { return lt_hash(0, rig->y.host + rig->y.start, rig->y.size); }

/* Races and failing hardware are right most of the time. A plan owes the same bits on every run. */
static lathe_status repeat(struct rig *rig, struct candidate *candidate, uint32_t repeats) {
    const bool automatic = repeats == LATHE_AUTOMATIC_REPEATS;
    const int64_t most = automatic ? MOST_REPEATS : repeats;
    const int64_t fewest =
        automatic ? FEWEST_REPEATS + (int64_t)(REPEAT_FLOPS / candidate->plan->task.shape.flops) : most;
    const double start = lt_now();
    const uint64_t first = hash_of_y(rig);
    for (int64_t run = 0; run < most && (run < fewest || lt_now() - start < REPEAT_SECONDS); run++) {
        const void *y;
        const char *overrun;
        TRY(lt_rig_run(rig, candidate->plan, &y, &overrun));
        if (!overrun && hash_of_y(rig) == first) continue;
        candidate->trial.verdict = LATHE_VERDICT_WRONG;
        (void)snprintf(candidate->trial.note, sizeof candidate->trial.note,
                       "run %d gave other bits than the first, on the same data", (int)run + 2);
        break;
    }
    return lt_ok();
}

static lathe_status try_candidate(struct rig *rig, const struct pass *pass, struct candidate *candidate,
                                  uint32_t repeats) {
    const struct lathe_plan *plan = pass->bare && candidate->bare ? candidate->bare : candidate->plan;
    TRY(lt_rig_start(rig, plan));
    TRY(lt_judge_output(rig, plan, candidate));
    return repeats && !pass->bare && candidate_is_ok(candidate) ? repeat(rig, candidate, repeats) : lt_ok();
}

static bool share_weights(const struct candidate *a, const struct candidate *b) {
    return a->plan && b->plan && lt_packing_equal(&a->offer.packing, &b->offer.packing);
}

/* Takes the candidates packing by packing, since packing can cost more than a run. */
static lathe_status try_all(struct rig *rig, const struct pass *pass, struct candidate *candidates, size_t count,
                            const struct progress *progress) {
    for (size_t first = 0, done = 0; first < count; first++) {
        bool seen = false;
        for (size_t i = 0; i < first && !seen; i++) seen = share_weights(&candidates[i], &candidates[first]);
        for (size_t i = first; i < count && !seen; i++) {
            if (!share_weights(&candidates[first], &candidates[i]) || !candidate_is_ok(&candidates[i])) continue;
            TRY(try_candidate(rig, pass, &candidates[i], progress->options->repeats));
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
        const bool same_as_next = pass->pattern == PATTERN_RANDOM && pass->bare && task_is_bare(task);
        if (same_as_next) continue;
        const struct task *variant = pass->bare ? &bare : task;
        TRY(lt_rig_load(rig, variant, pass->pattern, seed, pass->misaligned));
        TRY(lt_judge_open(&rig->judge, &variant->problem, pass->pattern, &rig->inputs, seed));
        TRY(try_all(rig, pass, candidates, count, progress));
    }
    return lt_ok();
}
