/* What a device remembers and what a folder keeps, seen through solvers that count their runs. */
#include "device/wisdom.h"
#include "base/arith.h"
#include "base/file.h"
#include "faulty_solvers.h"
#include "support.h"
#include "tour.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OF_LENGTH(length) "conv c=8 k=4 in=" #length " kernel=3 pad=1 act=relu"
#define LAYER OF_LENGTH(400)
#define OTHER_LAYER "conv c=4 k=4 in=400 kernel=3 pad=1"

static struct folder folder;

static struct lathe_device *open_faulty(const char *wisdom, uint32_t threads) {
    struct lathe_device *device;
    assert_ok(lathe_device_open("cpu", &(struct lathe_device_options){.threads = threads}, &device));
    use_faulty_solvers(device);
    if (wisdom) assert_ok(lathe_wisdom_attach(device, wisdom));
    return device;
}

/* What the next process would see. */
static void restart(void) {
    tear_down_device(NULL);
    tested = (struct tested){open_faulty(folder.path, 1)};
    memset(fault_runs, 0, sizeof fault_runs);
}

static int set_up(void **state __attribute__((unused))) {
    folder = folder_create();
    tested = (struct tested){0};
    only_fault = SKIPS_AN_EDGE;
    restart();
    return 0;
}

static int tear_down(void **state) {
    tear_down_device(state);
    folder_remove(&folder);
    return 0;
}

static const char *records_path(void) {
    char pattern[64];
    (void)snprintf(pattern, sizeof pattern, "%s/*.txt", folder.path);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    const size_t size = strlen(found.gl_pathv[0]) + 1;
    const char *path = memcpy(test_memory(size), found.gl_pathv[0], size);
    globfree(&found);
    return path;
}

static struct lathe_plan_info plan_for(const char *text, const struct lathe_plan_options *options) {
    return *lathe_plan_describe(test_plan(text, options));
}

static bool needs_verifying(const char *text) {
    const int before = fault_runs[NO_FAULT];
    assert_string_equal(plan_for(text, NULL).solver, "sound");
    return fault_runs[NO_FAULT] > before;
}

static struct lathe_plan_options measuring(void) {
    struct lathe_plan_options options = lathe_plan_defaults();
    options.effort = LATHE_MEASURE;
    return options;
}

TEST(a_kernel_is_verified_once_on_a_short_input_even_with_no_folder) {
    lathe_device_close(tested.device);
    tested.device = open_faulty(NULL, 1);
    assert_true(needs_verifying(OF_LENGTH(1000003)));
    assert_in_range(last_length, 256, 1024);
    assert_int_equal(last_length % 16, 3);
    assert_false(needs_verifying(OF_LENGTH(1000003)));
    assert_false(needs_verifying(OF_LENGTH(777)));
    assert_int_equal(fault_runs[SKIPS_AN_EDGE], 1);
    assert_true(needs_verifying(OTHER_LAYER));
    assert_refused(lathe_wisdom_save(tested.device), "no folder");
}

TEST(a_warm_plan_searches_no_solver_and_writes_nothing) {
    assert_true(needs_verifying(LAYER));
    restart();
    const int before = searches;
    assert_false(needs_verifying(LAYER));
    assert_false(needs_verifying(LAYER));
    assert_false(needs_verifying(OF_LENGTH(440)));
    assert_int_equal(searches, before);
    char pattern[64];
    (void)snprintf(pattern, sizeof pattern, "%s/*journal*", folder.path);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), GLOB_NOMATCH);
}

TEST(a_tiny_input_does_not_vouch_for_a_long_one) {
    assert_true(needs_verifying(OF_LENGTH(2)));
    assert_true(needs_verifying(LAYER));
}

static void count_record(void *count, const char *rest, const char *value) {
    (void)rest, (void)value;
    ++*(int *)count;
}

TEST(ever_new_shapes_of_an_unpacked_w_are_not_each_verified_and_stored) {
    enum { FIRST = 70, TOKENS = 300 };
    tear_down_device(NULL);
    set_up_device(NULL); /* with the real solvers, whose configurations follow m and k */
    for (int length = FIRST; length < FIRST + TOKENS; length++) {
        char text[64];
        (void)snprintf(text, sizeof text, "matmul m=%d n=%d k=%d packed=0", length % 2 ? length : 8, length / 4,
                       length % 2 ? 8 : length + 1);
        test_plan(text, NULL);
    }
    int records = 0;
    lt_wisdom_scan(tested.device, "", count_record, &records);
    assert_in_range(records, 1, TOKENS / 4);
}

TEST(the_caller_learns_why_a_kernel_was_replaced_and_so_does_the_next_process) {
    static const struct {
        enum fault fault;
        const char *text, *reason;
    } cases[] = {{SKIPS_AN_EDGE, LAYER, "faulty fault=1 is wrong: integers: y[399]"},
                 {DOES_NOT_BUILD, OTHER_LAYER, "is unusable: the compiler gave up"},
                 {FAILS_ONE_RUN_IN_TEN, "conv c=2 k=2 in=40 kernel=3", "other bits"}};
    for (int process = 0; process < 2; process++) {
        restart();
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            only_fault = cases[i].fault;
            assert_int_equal(needs_verifying(cases[i].text), process == 0);
            assert_non_null(strstr(plan_for(cases[i].text, NULL).passed_over, cases[i].reason));
            if (process) assert_int_equal(fault_runs[only_fault], 0);
        }
    }
}

TEST(with_no_right_kernel_there_is_no_plan) {
    struct lathe_plan_options options = lathe_plan_defaults();
    options.solver = "faulty";
    const struct lathe_problem problem = parsed(LAYER);
    for (int attempt = 0; attempt < 2; attempt++) {
        struct lathe_plan *plan;
        assert_fails(lathe_plan_create(tested.device, &problem, &options, &plan), LATHE_WRONG_RESULT, "y[399]");
        assert_null(plan);
    }
}

TEST(a_kernel_that_loses_the_device_twice_is_given_up) {
    only_fault = LOSES_THE_DEVICE;
    const struct lathe_problem problem = parsed(LAYER);
    for (int process = 0; process < 2; process++) {
        struct lathe_plan *plan;
        assert_fails(lathe_plan_create(tested.device, &problem, NULL, &plan), LATHE_DEVICE_LOST, "lost");
        restart();
    }
    assert_non_null(strstr(plan_for(LAYER, NULL).passed_over, "lost the device"));
}

TEST(tuning_is_stored_and_borrowed_from_the_nearest_length) {
    struct lathe_plan_options options = measuring();
    const struct lathe_plan_info tuned = plan_for(LAYER, &options);
    assert_int_equal(tuned.origin, LATHE_ORIGIN_TUNED);
    assert_true(tuned.seconds > 0);
    restart();
    assert_true(plan_for(LAYER, &options).seconds == tuned.seconds);
    assert_int_equal(plan_for(OF_LENGTH(900), NULL).origin, LATHE_ORIGIN_BORROWED);
    assert_int_equal(plan_for(OF_LENGTH(90000), NULL).origin, LATHE_ORIGIN_ESTIMATED);
    assert_int_equal(fault_runs[NO_FAULT], 0);
    options.retune = true;
    assert_int_equal(plan_for(LAYER, &options).origin, LATHE_ORIGIN_TUNED);
    assert_int_not_equal(fault_runs[NO_FAULT], 0);
}

TEST(tuning_stops_at_its_budget_and_keeps_what_it_found) {
    lathe_device_close(tested.device);
    assert_ok(lathe_device_open("cpu", NULL, &tested.device));
    struct lathe_plan_options options = measuring();
    options.tuning_seconds = 1e-9;
    static const char text[] = "conv c=16 k=16 in=12x12 kernel=3";
    const struct lathe_plan_info stopped = plan_for(text, &options);
    assert_int_equal(stopped.origin, LATHE_ORIGIN_STOPPED);
    assert_string_equal(plan_for(text, NULL).config, stopped.config);
    assert_int_equal(plan_for(text, NULL).origin, LATHE_ORIGIN_STOPPED);
    options.tuning_seconds = 0;
    assert_int_equal(plan_for(text, &options).origin, LATHE_ORIGIN_TUNED);
    assert_int_equal(plan_for(text, NULL).origin, LATHE_ORIGIN_TUNED);
}

TEST(two_writers_merge) {
    struct lathe_device *other = open_faulty(folder.path, 1);
    const struct lathe_problem problem = parsed(OTHER_LAYER);
    struct lathe_plan *plan;
    assert_ok(lathe_plan_create(other, &problem, NULL, &plan));
    lathe_plan_destroy(plan);
    assert_true(needs_verifying(LAYER));
    assert_ok(lathe_wisdom_save(tested.device));
    lathe_device_close(other);
    restart();
    assert_false(needs_verifying(LAYER));
    assert_false(needs_verifying(OTHER_LAYER));
}

/* A limit on the size of files ends the child part of the way through the new one. */
TEST(a_kill_while_saving_leaves_the_old_file_and_loses_nothing) {
    assert_true(needs_verifying(LAYER));
    restart();
    const struct contents before = lt_file_read_named(AT_FDCWD, records_path());
    const pid_t child = fork();
    if (!child) {
        test_plan("conv c=1 k=1 in=8 kernel=3", NULL); /* too small for threads, which a child cannot use */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
        _exit(lathe_wisdom_save(tested.device).code);
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGXFSZ);
    const struct contents after = lt_file_read_named(AT_FDCWD, records_path());
    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.data, before.data, before.size);
    free(before.data);
    free(after.data);
    restart();
    assert_false(needs_verifying("conv c=1 k=1 in=8 kernel=3"));
}

TEST(damage_costs_only_the_lines_that_it_touches) {
    assert_true(needs_verifying(LAYER) && needs_verifying(OTHER_LAYER));
    restart();
    const struct contents contents = lt_file_read_named(AT_FDCWD, records_path());
    contents.data[contents.size] = '\0';
    char *verdict = strstr(contents.data, "right\tconv c=8");
    assert_non_null(verdict);
    verdict[strlen("right\tconv c=")] = '9';
    assert_true(lt_file_replace(AT_FDCWD, records_path(), contents.data, contents.size));
    free(contents.data);
    restart();
    assert_true(needs_verifying("conv c=9 k=4 in=400 kernel=3 pad=1 act=relu"));
    assert_true(needs_verifying(LAYER));
    assert_false(needs_verifying(OTHER_LAYER));
}

TEST(the_file_of_another_device_is_ignored) {
    assert_true(needs_verifying(LAYER));
    restart();
    char ours[128];
    (void)snprintf(ours, sizeof ours, "%s", records_path());
    assert_int_equal(unlink(ours), 0);
    tear_down_device(NULL);
    tested.device = open_faulty(folder.path, 2);
    assert_true(needs_verifying(LAYER));
    assert_ok(lathe_wisdom_save(tested.device));
    assert_int_equal(rename(records_path(), ours), 0);
    restart();
    assert_true(needs_verifying(LAYER));
}

/* A folder in the file's place stops root too, which permissions would not. */
TEST(a_file_that_cannot_be_written_costs_only_speed) {
    assert_true(needs_verifying(LAYER));
    restart();
    const char *path = records_path();
    assert_true(!unlink(path) && !mkdir(path, 0500));
    restart();
    assert_true(needs_verifying(LAYER));
    assert_fails(lathe_wisdom_save(tested.device), LATHE_UNSUPPORTED, "cannot write");
    assert_false(needs_verifying(LAYER));
    assert_refused(lathe_wisdom_attach(tested.device, folder.path), "already");
}

#define IN_A_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_NEW_FOLDER(a_kernel_is_verified_once_on_a_short_input_even_with_no_folder),
        IN_A_NEW_FOLDER(a_warm_plan_searches_no_solver_and_writes_nothing),
        IN_A_NEW_FOLDER(a_tiny_input_does_not_vouch_for_a_long_one),
        IN_A_NEW_FOLDER(ever_new_shapes_of_an_unpacked_w_are_not_each_verified_and_stored),
        IN_A_NEW_FOLDER(the_caller_learns_why_a_kernel_was_replaced_and_so_does_the_next_process),
        IN_A_NEW_FOLDER(with_no_right_kernel_there_is_no_plan),
        IN_A_NEW_FOLDER(a_kernel_that_loses_the_device_twice_is_given_up),
        IN_A_NEW_FOLDER(tuning_is_stored_and_borrowed_from_the_nearest_length),
        IN_A_NEW_FOLDER(tuning_stops_at_its_budget_and_keeps_what_it_found),
        IN_A_NEW_FOLDER(two_writers_merge),
        IN_A_NEW_FOLDER(a_kill_while_saving_leaves_the_old_file_and_loses_nothing),
        IN_A_NEW_FOLDER(damage_costs_only_the_lines_that_it_touches),
        IN_A_NEW_FOLDER(the_file_of_another_device_is_ignored),
        IN_A_NEW_FOLDER(a_file_that_cannot_be_written_costs_only_speed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
