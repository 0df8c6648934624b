/* The verifier against kernels that are wrong on purpose. */
#include "faulty_solvers.h"
#include "support.h"

#include <string.h>

#define SMALL "conv c=8 k=4 in=40 kernel=3 pad=1 act=relu"
/* More outputs than are compared one by one. */
#define LARGE "conv c=16 k=24 in=5000 kernel=5 pad=2"

static int set_up(void **state) {
    set_up_device(state);
    use_faulty_solvers(tested.device);
    return 0;
}

/* At full size, as `lathe check` does. */
static void assert_caught(const char *text, enum fault fault, const char *reason) {
    struct lathe_survey_options options = lathe_survey_defaults();
    options.plan.solver = "faulty";
    options.repeats = fault == FAILS_ONE_RUN_IN_TEN ? LATHE_AUTOMATIC_REPEATS : 0;
    const struct lathe_problem problem = parsed(text);
    struct lathe_survey *survey;
    only_fault = fault;
    assert_ok(lathe_survey_create(tested.device, &problem, &options, &survey));
    only_fault = NO_FAULT;
    const struct lathe_trial trial = *lathe_survey_trial(survey, 0);
    lathe_survey_destroy(survey);
    assert_int_equal(trial.verdict, LATHE_VERDICT_WRONG);
    assert_true(!trial.chosen && trial.seconds == 0);
    if (!strstr(trial.note, reason)) fail_msg("\"%s\" lacks \"%s\"", trial.note, reason);
}

TEST(outputs_that_were_not_written) {
    assert_caught(SMALL, SKIPS_AN_EDGE, "y[39]");
    assert_caught(LARGE, SKIPS_AN_EDGE, "y[4999]");
    assert_caught(SMALL, WRITES_NOTHING, "not written");
}

TEST(one_dropped_term) {
    assert_caught(SMALL, DROPS_ONE_TERM, "integers: y[53]");
    assert_caught(LARGE, DROPS_ONE_TERM, "channel 8");
}

TEST(writes_out_of_bounds) {
    assert_caught(SMALL, WRITES_AFTER_Y, "outside y");
    assert_caught(SMALL, WRITES_BEFORE_Y, "outside y");
    assert_caught(SMALL, WRITES_AFTER_SCRATCH, "outside scratch");
}

TEST(reads_of_what_is_not_an_input) {
    assert_caught(SMALL, READS_AFTER_X, "NaN");
    assert_caught(SMALL, ADDS_TO_OLD_Y, "NaN");
}

TEST(lost_range_or_precision) {
    assert_caught(SMALL, SUMS_IN_F16, "huge values");
    assert_caught(SMALL, ROUNDS_X_TO_F16, "huge values");
    assert_caught(LARGE, ROUNDS_X_TO_BF16, "RMS");
    assert_caught(SMALL, ROUNDS_X_TO_BF16, "RMS");
}

TEST(a_wrong_tail) { assert_caught(SMALL, FORGETS_THE_ACTIVATION, "random data"); }

TEST(faults_that_come_and_go) {
    assert_caught(SMALL, FAILS_ONE_RUN_IN_TEN, "other bits");
    assert_caught(SMALL, FAILS_WHEN_TIMED, "while timed");
}

TEST(a_wrong_kernel_is_never_timed_or_chosen) {
    memset(fault_runs, 0, sizeof fault_runs);
    const struct lathe_problem problem = parsed(SMALL);
    struct lathe_survey *survey;
    assert_ok(lathe_survey_create(tested.device, &problem, NULL, &survey));
    size_t count = 0;
    for (const struct lathe_trial *trial; (trial = lathe_survey_trial(survey, count)); count++) {
        const bool sound = !strcmp(trial->plan.solver, "sound");
        assert_int_equal(trial->verdict, sound ? LATHE_VERDICT_OK : LATHE_VERDICT_WRONG);
        assert_int_equal(trial->chosen, sound);
        assert_int_equal(trial->estimated, sound);
        assert_int_equal(trial->seconds > 0, sound);
        assert_int_equal(lathe_survey_plan(survey, count) != NULL, sound);
    }
    lathe_survey_destroy(survey);
    assert_int_equal(count, FAULT_COUNT);
    for (enum fault fault = NO_FAULT + 1; fault < FAULT_COUNT; fault++)
        assert_in_range(fault_runs[fault], 1, VERIFYING_RUNS);
}

TEST(what_fits_but_cannot_be_verified_is_refused) {
    const struct lathe_problem problem = parsed(LARGE);
    const struct lathe_shape shape = shape_of(LARGE);
    const uint64_t real = tested.device->info.memory_bytes;
    tested.device->info.memory_bytes = shape.x_bytes + shape.w_bytes + shape.y_bytes;
    struct lathe_survey *survey;
    const lathe_status status = lathe_survey_create(tested.device, &problem, NULL, &survey);
    tested.device->info.memory_bytes = real;
    assert_fails(status, LATHE_OUT_OF_MEMORY, "verifying takes");
}

TEST(an_untuned_plan_falls_back_to_a_right_kernel) {
    assert_string_equal(lathe_plan_describe(test_plan(SMALL, NULL))->solver, "sound");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_that_were_not_written),
        cmocka_unit_test(one_dropped_term),
        cmocka_unit_test(writes_out_of_bounds),
        cmocka_unit_test(reads_of_what_is_not_an_input),
        cmocka_unit_test(lost_range_or_precision),
        cmocka_unit_test(a_wrong_tail),
        cmocka_unit_test(faults_that_come_and_go),
        cmocka_unit_test(a_wrong_kernel_is_never_timed_or_chosen),
        cmocka_unit_test(what_fits_but_cannot_be_verified_is_refused),
        cmocka_unit_test(an_untuned_plan_falls_back_to_a_right_kernel),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down_device);
}
