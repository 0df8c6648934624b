/* The last part of tuning, and the kernels that only it reaches. */
#include "base/arith.h"
#include "plan/lore.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

static int knobs_apart(const struct candidate *a, const struct candidate *b) {
    int count = 0;
    for (int k = 0; k < MAX_KNOBS; k++) count += a->offer.knob[k] != b->offer.knob[k];
    return count;
}

TEST(a_survey_goes_on_to_neighbours_that_the_ranking_left_out) {
    const struct lathe_problem problem = parsed("conv c=16 k=16 groups=16 in=24x24 kernel=3");
    struct lathe_survey_options options = lathe_survey_defaults();
    options.plan.candidates = 8;
    options.plan.runs = 1;
    options.plan.solver = "direct";
    struct lathe_survey *survey, ranked = {0};
    assert_ok(lathe_survey_create(tested.device, &problem, &options, &survey));
    ranked.task = survey->task;
    assert_ok(lt_survey_gather(&ranked, &options.plan));

    assert_true(survey->count > ranked.count);
    const struct candidate *centre = survey->candidates;
    while (!centre->was_centre) centre++;
    for (const struct candidate *c = survey->candidates; c < survey->candidates + survey->count; c++) {
        assert_true(c->trial.seconds > 0);
        assert_int_equal(c->trial.estimated, knobs_apart(c, ranked.candidates) == 0);
        if (!lt_survey_find(&ranked, c->solver, &c->offer)) assert_int_equal(knobs_apart(c, centre), 1);
    }
    lt_survey_clear(&ranked);
    lathe_survey_destroy(survey);
}

static struct task task_of(const char *text) {
    const struct lathe_problem problem = parsed(text);
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct task task;
    assert_ok(lt_task(tested.device, &problem, &options, &task));
    return task;
}

/* The best configuration by estimate that has the given `name=value` settings. */
static struct candidate best_with(const struct task *task, const char *solver_name, const char *settings) {
    const struct solver *const *solver = task->device->solvers;
    while (strcmp((*solver)->name, solver_name) != 0) solver++;
    char pattern[LATHE_CONFIG_TEXT_SIZE], key[32];
    for (int k = 0, length = 0; k < MAX_KNOBS && (*solver)->knobs[k]; k++) {
        const int key_length = snprintf(key, sizeof key, " %s=", (*solver)->knobs[k]);
        const char *given = strstr(settings, key), *value = given ? given + key_length : "*";
        length +=
            snprintf(pattern + length, sizeof pattern - length, "%s%.*s", key + !k, (int)strcspn(value, " "), value);
    }
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct match match;
    assert_ok(lt_offer_find(task, *solver, pattern, &options, &match));
    if (!match.found) fail_msg("%s has no configuration like %s", solver_name, pattern);
    return lt_candidate(*solver, &match.offer);
}

TEST(what_only_tuning_reaches_is_right) {
    static const char *const cases[][3] = {
        {"conv n=2 c=32 k=9 in=9x11 kernel=2 pad=1 bias=1", "direct_coopmat", " m=1 n=3 steps=1 unroll=2 fixed=1"},
        {"conv c=32 k=9 in=40 kernel=3", "direct_coopmat",
         " m=1 n=1 teams_k=1 splits=1 steps=1 early=1 buffers=2 unroll=2 fixed=0"},
        {"conv_transpose c=6 k=4 in=5x7 kernel=3 stride=2 pad=1", "gather_tiled", " m=1 n=1 fixed=1"},
        {"conv n=3 c=3 k=5 in=4x6x7 kernel=2 pad=1 pad_mode=reflect", "direct", " rows=2 run=2 fixed=1"},
        {"matmul m=72 n=1 k=1120 w=q4_0", "matvec_groups16", " k_lanes=8 rows=1 steps=2 splits=1 unroll=1"},
        {"matmul m=40 n=35 k=424", "matmul", " m=4 n=4 teams_k=1 splits=1 steps=13"},
    };
    if (!(tested.device->info.features & LATHE_FEATURE_COOPMAT)) skip();
    struct lathe_survey_options options = lathe_survey_defaults();
    options.timed = false;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct task task = task_of(cases[i][0]);
        struct candidate candidate = best_with(&task, cases[i][1], cases[i][2]);
        assert_ok(lt_examine(&task, &candidate, 1, &options));
        lt_candidate_release(&candidate);
        if (!candidate_is_ok(&candidate)) fail_msg("%s: %s", candidate.trial.plan.config, candidate.trial.note);
    }
}

TEST(a_winner_for_one_size_is_borrowed_as_a_kernel_for_any) {
    if (!tested.device->backend->trace) skip();
    const struct task task = task_of("conv c=2 k=2 in=1000 kernel=3");
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct subject subject;
    assert_ok(lt_subject(&task, &options, &subject));
    const struct candidate winner = best_with(&task, "direct", " fixed=1");
    lt_lore_advise(&subject, true, &winner, 1e-6, true);

    const struct lathe_plan *own = test_plan("conv c=2 k=2 in=1000 kernel=3", NULL);
    const struct lathe_plan *longer = test_plan("conv c=2 k=2 in=1100 kernel=3", NULL);
    const struct lathe_plan *shorter = test_plan("conv c=2 k=2 in=900 kernel=3", NULL);
    assert_string_equal(own->info.config, winner.trial.plan.config);
    assert_int_equal(longer->info.origin, LATHE_ORIGIN_BORROWED);
    assert_int_not_equal(longer->launches.fingerprint, own->launches.fingerprint);
    assert_int_equal(longer->launches.fingerprint, shorter->launches.fingerprint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_survey_goes_on_to_neighbours_that_the_ranking_left_out),
        cmocka_unit_test(what_only_tuning_reaches_is_right),
        cmocka_unit_test(a_winner_for_one_size_is_borrowed_as_a_kernel_for_any),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
