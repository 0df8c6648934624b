/* Tuning goes down the cost model's ranking in heats. The winner so far runs in each, and is stored after each, so
 * that stopping at any moment loses one heat at most. The last heats are against the neighbours of the best. */
#include "plan/tune.h"

#include "base/arith.h"
#include "base/clock.h"
#include "base/status.h"
#include "plan/neighbours.h"
#include "plan/offers.h"
#include "plan/proof.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_HEAT = 3, LARGEST_HEAT = 32 };

struct tournament {
    const struct subject *subject;
    struct lathe_survey field; /* candidates[0] to [next - 1] have run; the last of them is the champion, if it is ok */
    size_t next;
    uint32_t steps_left; /* of the climb */
};

static int by_estimate(const void *a, const void *b) {
    const double first = ((const struct candidate *)a)->offer.seconds;
    const double second = ((const struct candidate *)b)->offer.seconds;
    return (first > second) - (first < second);
}

static void swap(struct candidate *a, struct candidate *b) {
    const struct candidate kept = *a;
    *a = *b;
    *b = kept;
}

/* An earlier winner starts first, or a shorter tuning could replace it with a worse one. */
static lathe_status put_champion_first(const struct subject *subject, struct lathe_survey *field) {
    const struct advice earlier = lt_lore_advice(subject, true, false);
    struct match match = {0};
    const struct lathe_plan_options *options = subject->options;
    if (earlier.solver) TRY(lt_offer_find(subject->task, earlier.solver, earlier.config, options, &match));
    if (!match.found) return lt_ok();
    struct candidate champion = lt_candidate(earlier.solver, &match.offer);
    if (!lt_lore_screen(subject, &champion)) return lt_ok();
    struct candidate *at = lt_survey_find(field, earlier.solver, &match.offer);
    if (!at) return lt_survey_insert(field, 0, champion);
    for (; at > field->candidates; at--) swap(at, at - 1);
    return lt_ok();
}

/* Leaves out, from `first` on, those that cannot run or that wisdom has ruled out. */
static void screen(const struct subject *subject, struct lathe_survey *field, size_t first) {
    size_t kept = first;
    for (size_t i = first; i < field->count; i++)
        if (candidate_is_ok(&field->candidates[i]) && lt_lore_screen(subject, &field->candidates[i]))
            field->candidates[kept++] = field->candidates[i];
    field->count = kept;
}

static lathe_status line_up(struct tournament *tournament) {
    const struct subject *subject = tournament->subject;
    struct lathe_survey *field = &tournament->field;
    TRY(lt_survey_gather(field, subject->options));
    screen(subject, field, 0);
    if (!field->count) return lt_ok();
    if (subject->options->candidates != UINT32_MAX) lt_survey_drop_hopeless(field, subject->options->candidates);
    qsort(field->candidates, field->count, sizeof *field->candidates, by_estimate);
    return put_champion_first(subject, field);
}

/* One that was running when a process died gets a heat to itself, so that the next death has one suspect. */
static size_t heat_size(const struct tournament *tournament, size_t most) {
    const struct candidate *waiting = tournament->field.candidates + tournament->next;
    size_t size = 0;
    while (size < most && tournament->next + size < tournament->field.count &&
           !lt_lore_crashes(tournament->subject, &waiting[size]))
        size++;
    return size ? size : 1;
}

static lathe_status race(const struct subject *subject, struct lathe_survey *heat, struct candidate *newcomers) {
    struct lathe_survey_options options = lathe_survey_defaults();
    options.plan = *subject->options;
    const struct candidate *end = heat->candidates + heat->count;
    for (const struct candidate *c = newcomers; c < end; c++) lt_lore_begin_trial(subject, c);
    const lathe_status status = lt_examine(subject->task, heat->candidates, heat->count, &options);
    for (const struct candidate *c = newcomers; c < end; c++) lt_lore_end_trial(subject, c, status);
    for (const struct candidate *c = heat->candidates; c < end && !status.code; c++)
        if (!candidate_is_ok(c)) lt_lore_reject(subject, c);
    return status;
}

static lathe_status climb(struct tournament *tournament) {
    for (size_t added; tournament->next == tournament->field.count && tournament->steps_left;
         tournament->steps_left--) {
        TRY(lt_survey_add_neighbours(&tournament->field, tournament->next, tournament->subject->options, &added));
        screen(tournament->subject, &tournament->field, tournament->next);
    }
    return lt_ok();
}

static lathe_status run_heat(struct tournament *tournament, size_t size) {
    struct candidate *newcomers = tournament->field.candidates + tournament->next, *winner;
    const bool defended = tournament->next && candidate_is_ok(newcomers - 1);
    struct lathe_survey heat = {.candidates = newcomers - defended, .count = size + defended};
    tournament->next += size;
    TRY(race(tournament->subject, &heat, newcomers));
    while ((winner = lt_survey_best(&heat, NULL, true))) {
        TRY(lt_prove(tournament->subject, winner));
        if (candidate_is_ok(winner)) break;
    }
    if (!winner) return lt_ok();
    swap(winner, &newcomers[size - 1]);
    TRY(climb(tournament));
    const struct candidate *champion = &tournament->field.candidates[tournament->next - 1];
    lt_lore_advise(tournament->subject, true, champion, champion->trial.seconds,
                   tournament->next == tournament->field.count);
    return lt_ok();
}

static lathe_status run_heats(struct tournament *tournament) {
    const double budget = tournament->subject->options->tuning_seconds, start = lt_now();
    TRY(line_up(tournament));
    for (int64_t most = FIRST_HEAT; most > 0 && tournament->next < tournament->field.count;) {
        TRY(run_heat(tournament, heat_size(tournament, most)));
        const double spent = lt_now() - start, each = spent / (double)tournament->next;
        most = min64(3 * most, LARGEST_HEAT);
        if (budget > 0) most = (int64_t)fmin((double)most, fmax((budget - spent) / each, 0));
    }
    return lt_ok();
}

lathe_status lt_tune(const struct subject *subject) {
    struct tournament tournament = {subject, {*subject->task}, .steps_left = lt_climbing_steps(subject->options)};
    const lathe_status status = run_heats(&tournament);
    lt_survey_clear(&tournament.field);
    return status;
}
