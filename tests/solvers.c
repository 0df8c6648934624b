/* Every solver of the device under test, through the verifier. usage: solvers SUITE CANDIDATES RANDOM_PROBLEMS */
#include "fatal.h"
#include "plan/solver.h"
#include "random_problem.h"
#include "support.h"

#include <string.h>

static const char *suite_path;
static uint32_t candidates;
static size_t random_problems;

static bool names_an_absent_feature(const char *reason) {
    for (uint32_t feature = 1; lathe_feature_name(feature); feature <<= 1)
        if (!(tested.device->info.features & feature) && strcasestr(reason, lathe_feature_name(feature))) return true;
    return false;
}

/* It passed on some problem, or this device cannot run it at all. */
static bool is_accounted_for(const struct solver *solver, struct lathe_survey *const *surveys, size_t count) {
    const struct lathe_trial *trial;
    for (size_t i = 0; i < count; i++)
        for (size_t t = 0; (trial = lathe_survey_trial(surveys[i], t)); t++)
            if (!strcmp(trial->plan.solver, solver->name) &&
                (trial->verdict == LATHE_VERDICT_OK || names_an_absent_feature(trial->note)))
                return true;
    return false;
}

TEST(the_suite_passes_and_reaches_every_solver) {
    struct suite suite = suite_read(suite_path, NULL);
    struct lathe_survey **surveys = test_memory(suite.size * sizeof(struct lathe_survey *));
    for (size_t i = 0; i < suite.size; i++) surveys[i] = verified_survey(&suite.cases[i].problem, candidates);
    for (const struct solver *const *solver = tested.device->solvers; *solver; solver++)
        if (!(*solver)->only_by_name && !is_accounted_for(*solver, surveys, suite.size))
            fail_msg("%s ran no problem: add one to %s, or name the feature that it needs in its refusal",
                     (*solver)->name, suite_path);
    suite_free(&suite);
}

static void check_random_problems(enum random_family family, size_t count) {
    const uint32_t few = candidates < 3 ? candidates : 3; /* they are larger than those of the suite */
    /* Devices and subgroup sizes meet different problems, and the same ones on each run. */
    struct suite suite = suite_random(count, tested.device->info.subgroup_size, family, NULL);
    for (size_t i = 0; i < suite.size; i++) verified_survey(&suite.cases[i].problem, few);
    suite_free(&suite);
}

TEST(random_problems_pass) {
    check_random_problems(RANDOM_ANY, random_problems);
    check_random_problems(RANDOM_MAP, random_problems / 2);
}

int main(int argc, char **argv) {
    if (argc != 4) errx(EXIT_BAD_INPUT, "usage: solvers SUITE CANDIDATES RANDOM_PROBLEMS");
    suite_path = argv[1];
    candidates = strtoul(argv[2], NULL, 10);
    random_problems = strtoul(argv[3], NULL, 10);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_suite_passes_and_reaches_every_solver),
        cmocka_unit_test(random_problems_pass),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
