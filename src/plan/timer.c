/* Times candidates side by side: each round runs one batch of every one, so that drift treats them all alike. */
#include "base/arith.h"
#include "base/status.h"
#include "plan/candidate.h"
#include "plan/run.h"
#include "plan/steady.h"
#include "plan/weights.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_REPEATS = 1024, CACHE_MULTIPLE = 3 };
static const double BATCH_SECONDS = 1e-3, SLOW_BATCH_SECONDS = 5e-3;

struct entrant {
    struct candidate *candidate;
    struct lathe_buffer weights; /* one or more copies; owned by the first entrant with this packing */
    int64_t copies, repeats;
    struct lathe_sequence *batch;
    double *samples, first_seconds;
    int64_t sample_count;
};

struct contest {
    struct rig *rig;
    const struct task *task;
    const struct progress *progress;
    struct operands operands;
    struct entrant *entrants;
    size_t count;
    double best_seconds;
};

/* A model reads each layer's weights once for each token, so a mat-vec must never find them in a cache. */
static lathe_status place_weights(struct contest *contest, struct entrant *entrant) {
    const struct task *task = contest->task;
    const struct lathe_plan *plan = entrant->candidate->plan;
    for (const struct entrant *earlier = contest->entrants; earlier < entrant; earlier++)
        if (lt_packing_equal(&earlier->candidate->offer.packing, &plan->offer.packing)) {
            entrant->weights = buffer_slice(&earlier->weights, 0, earlier->weights.size);
            entrant->copies = earlier->copies;
            return lt_ok();
        }
    TRY(lt_rig_bind(contest->rig, plan, &contest->operands));
    const struct guarded *source = task->problem.packed ? &contest->rig->packed : &contest->rig->w;
    const int64_t bytes = task->problem.packed ? plan->offer.packing.bytes : (int64_t)task->shape.w_bytes;
    const int64_t pitch = round_up(bytes, BUFFER_ALIGNMENT);
    entrant->copies = task->family == FAMILY_MATVEC
                          ? clamp64(ceil_div(CACHE_MULTIPLE * task->device->cache_bytes, pitch), 1, MAX_REPEATS)
                          : 1;
    TRY(lt_buffer_allocate(task->device, entrant->copies * pitch, &entrant->weights));
    const struct lathe_buffer from = buffer_slice(&source->whole, source->start, bytes);
    for (int64_t copy = 0; bytes && copy < entrant->copies; copy++) {
        const struct lathe_buffer to = buffer_slice(&entrant->weights, copy * pitch, bytes);
        TRY(task->device->backend->copy(contest->rig->stream, &to, &from));
    }
    return lt_ok();
}

/* Every run writes the same y, so the sequence runs them one after another, as the layers of a model are. */
static lathe_status record_batch(const struct contest *contest, struct entrant *entrant, int64_t repeats) {
    lathe_sequence_destroy(entrant->batch);
    entrant->batch = NULL;
    entrant->repeats = repeats;
    struct bound_step *steps = calloc(repeats, sizeof *steps);
    if (!steps) return lt_out_of_memory();
    for (int64_t i = 0; i < repeats; i++) {
        steps[i] = (struct bound_step){entrant->candidate->plan, contest->operands};
        steps[i].operands.w =
            entrant->weights.address + i % entrant->copies * (entrant->weights.size / entrant->copies);
    }
    return lt_sequence_adopt(contest->task->device, steps, repeats, &entrant->batch);
}

static lathe_status run_batch(const struct contest *contest, const struct entrant *entrant, double *seconds) {
    TRY(lt_sequence_device_time(contest->rig->stream, entrant->batch, seconds));
    *seconds /= (double)entrant->repeats;
    return lt_ok();
}

static lathe_status size_batch(struct contest *contest, struct entrant *entrant) {
    TRY(record_batch(contest, entrant, 1));
    for (int attempt = 0; attempt < 3; attempt++) {
        TRY(run_batch(contest, entrant, &entrant->first_seconds));
        const double wanted = fmin(BATCH_SECONDS / fmax(entrant->first_seconds, 1e-9), MAX_REPEATS);
        const int64_t repeats = round_up(max64((int64_t)wanted, 1), entrant->copies);
        if (repeats == entrant->repeats || (repeats < 2 * entrant->repeats && attempt)) break;
        TRY(record_batch(contest, entrant, repeats));
    }
    contest->best_seconds = fmin(contest->best_seconds, entrant->first_seconds);
    return lt_ok();
}

static lathe_status run_round(void *context, int64_t round) {
    const struct contest *contest = context;
    for (struct entrant *entrant = contest->entrants; entrant < contest->entrants + contest->count; entrant++) {
        /* A long batch is precise enough the first time to show that it has no chance. */
        const bool hopeless = entrant->first_seconds > 1.5 * contest->best_seconds &&
                              entrant->first_seconds * (double)entrant->repeats > SLOW_BATCH_SECONDS;
        if (hopeless && round != 0) continue;
        double seconds;
        /* The entrant before has left the tensors in other cores' caches, which a short batch would pay for. */
        if (contest->task->device->backend->host_memory &&
            entrant->first_seconds * (double)entrant->repeats < SLOW_BATCH_SECONDS)
            TRY(run_batch(contest, entrant, &seconds));
        TRY(run_batch(contest, entrant, &seconds));
        if (round < 0) continue;
        entrant->samples[round] = seconds;
        entrant->sample_count = round + 1;
    }
    report_progress(contest->progress, (double)max64(round + 1, 0) / contest->progress->options->plan.runs);
    return lt_ok();
}

/* Runs that follow each other closely, on a device at full clock, can go wrong where single ones did not. */
static lathe_status judge_the_fastest(const struct contest *contest) {
    for (;;) {
        const struct entrant *fastest = NULL;
        for (const struct entrant *e = contest->entrants; e < contest->entrants + contest->count; e++)
            if (candidate_is_ok(e->candidate) &&
                (!fastest || e->candidate->trial.seconds < fastest->candidate->trial.seconds))
                fastest = e;
        if (!fastest) return lt_ok();
        struct candidate *candidate = fastest->candidate;
        TRY(lt_rig_poison(contest->rig, candidate->plan));
        TRY(lathe_sequence_run(contest->rig->stream, fastest->batch));
        TRY(lt_judge_output(contest->rig, candidate->plan, candidate));
        if (candidate_is_ok(candidate)) return lt_ok();
        const struct lathe_trial trial = candidate->trial;
        (void)snprintf(candidate->trial.note, sizeof trial.note, "while timed: %s", trial.note);
        candidate->trial.seconds = 0;
    }
}

static lathe_status hold_contest(struct contest *contest) {
    const struct lathe_plan_options *options = &contest->progress->options->plan;
    struct entrant *const end = contest->entrants + contest->count;
    for (struct entrant *entrant = contest->entrants; entrant < end; entrant++) {
        entrant->samples = calloc(options->runs, sizeof *entrant->samples);
        if (!entrant->samples) return lt_out_of_memory();
        TRY(place_weights(contest, entrant));
    }
    for (struct entrant *entrant = contest->entrants; entrant < end; entrant++) TRY(size_batch(contest, entrant));
    bool steady;
    TRY(lt_steady_rounds(contest->rig->stream, options->warmup, options->runs, run_round, contest, &steady));
    for (struct entrant *entrant = contest->entrants; entrant < end; entrant++) {
        struct lathe_trial *trial = &entrant->candidate->trial;
        trial->seconds = lt_median(entrant->samples, entrant->sample_count);
        if (!steady) (void)snprintf(trial->note, sizeof trial->note, "the device's clock was below its peak");
    }
    return contest->rig->judge.samples ? judge_the_fastest(contest) : lt_ok();
}

lathe_status lt_time(struct rig *rig, const struct task *task, struct candidate *candidates, size_t count,
                     const struct progress *progress) {
    struct contest contest = {rig, task, progress, .entrants = calloc(count, sizeof(struct entrant)),
                              .best_seconds = INFINITY};
    if (!contest.entrants) return lt_out_of_memory();
    for (size_t i = 0; i < count; i++)
        if (candidate_is_ok(&candidates[i])) contest.entrants[contest.count++].candidate = &candidates[i];
    const lathe_status status = contest.count ? hold_contest(&contest) : lt_ok();
    (void)lathe_stream_wait(rig->stream); /* after a failure, copies may still be in flight */
    for (size_t i = 0; i < contest.count; i++) {
        lathe_sequence_destroy(contest.entrants[i].batch);
        lt_buffer_release(&contest.entrants[i].weights);
        free(contest.entrants[i].samples);
    }
    free(contest.entrants);
    return status;
}
