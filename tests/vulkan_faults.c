/* A driver that runs out of memory, loses the device or will not compile. */
#include "base/arith.h"
#include "base/file.h"
#include "mock_driver.h"
#include "support.h"
#include "tour.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Whether the tour got as far as the fault. */
static bool survives(struct mock fault, enum lathe_code code) {
    const struct folder folder = folder_create();
    mock = fault;
    const lathe_status status = tour_from_scratch(NULL, folder.path);
    folder_remove(&folder);
    if (mock.objects) fail_msg("%ld objects leak after \"%s\"", (long)mock.objects, status.message);
    if (status.code) assert_fails(status, code, "vk");
    return status.code;
}

static void fail_each_allocation(bool bare) {
    assert_false(survives((struct mock){.bare = bare}, LATHE_OK));
    const long calls = mock.fallible_calls;
    long refused = 0;
    for (long call = 1; call <= calls; call++)
        refused += survives((struct mock){.doomed_call = call, .bare = bare}, LATHE_OUT_OF_MEMORY);
    assert_in_range(refused, calls - 1, calls); /* the last is for saving kernels, which closing does not report */
}

TEST(each_allocation_fails_in_turn) {
    fail_each_allocation(false);
    fail_each_allocation(true);
}

TEST(the_device_is_lost_at_each_stage) {
    assert_false(survives((struct mock){0}, LATHE_OK));
    /* The first calls and the last differ from each other. Those between are the verifier's repeats. */
    const long calls = mock.queue_calls;
    for (long call = 1; call <= calls; call += call < 16 || call > calls - 24 ? 1 : 17)
        assert_true(survives((struct mock){.lost_from = call}, LATHE_DEVICE_LOST));
}

TEST(or_while_plans_are_made_side_by_side) {
    const struct lathe_problem first = parsed("conv c=2 k=2 in=30 kernel=3"), second = parsed("matmul m=3 n=1 k=8");
    struct lathe_plan_request requests[] = {{&first}, {&second}, {&first}};
    mock = (struct mock){0};
    set_up_device(NULL);
    mock.lost_from = mock.queue_calls + 1;
    assert_fails(lathe_plan_create_many(tested.device, requests, COUNT_OF(requests)), LATHE_DEVICE_LOST, "lost");
    for (size_t i = 0; i < COUNT_OF(requests); i++) assert_int_equal(requests[i].status.code, LATHE_DEVICE_LOST);
    mock.lost_from = 0; /* one loss condemns nothing, and the next try is alone */
    assert_ok(lathe_plan_create_many(tested.device, requests, COUNT_OF(requests)));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_string_equal(lathe_plan_describe(requests[i].plan)->passed_over, "");
        lathe_plan_destroy(requests[i].plan);
    }
    tear_down_device(NULL);
    assert_int_equal(mock.objects, 0);
}

TEST(a_pipeline_that_does_not_build_is_replaced) {
    mock = (struct mock){0};
    set_up_device(NULL);
    mock.breaks_next_pipeline = true;
    const struct lathe_plan *plan = test_plan("conv c=2 k=2 in=30 kernel=3", NULL);
    assert_non_null(strstr(lathe_plan_describe(plan)->passed_over, "vkCreateComputePipelines failed"));
    tear_down_device(NULL);
}

TEST(compiled_kernels_reach_the_next_process_unless_they_are_damaged) {
    const struct folder folder = folder_create();
    long submits[2];
    for (int process = 0; process < 2; process++) {
        mock = (struct mock){0};
        assert_ok(tour_from_scratch(NULL, folder.path));
        assert_int_equal(mock.cache_bytes_given > 0, process);
        assert_true(mock.pipelines > mock.pipelines_without_cache);
        submits[process] = mock.submits;
    }
    assert_true(10 * submits[1] < submits[0]); /* so it verified nothing */

    char pattern[64];
    (void)snprintf(pattern, sizeof pattern, "%s/*.kernels", folder.path);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    const struct contents kernels = lt_file_read_named(AT_FDCWD, found.gl_pathv[0]);
    kernels.data[kernels.size / 2] ^= 1;
    assert_true(lt_file_replace(AT_FDCWD, found.gl_pathv[0], kernels.data, kernels.size));
    free(kernels.data);
    globfree(&found);
    assert_ok(tour_from_scratch(NULL, folder.path));
    assert_int_equal(mock.cache_bytes_given, 0);
    folder_remove(&folder);
}

TEST(packing_another_small_layer_takes_only_its_own_buffer) {
    mock = (struct mock){0};
    set_up_device(NULL);
    const struct lathe_plan *plan = test_plan("matmul m=3 n=1 k=8", NULL);
    const float *w = floats_of(24, 1);
    for (int i = 0; i < 2; i++) test_weights(plan, w, 24 * sizeof *w); /* a stream has two submits */
    long before = mock.fallible_calls;
    test_weights(plan, w, 24 * sizeof *w);
    const long to_pack = mock.fallible_calls - before;
    for (int i = 0; i < 2; i++) test_buffer(w, 24 * sizeof *w);
    before = mock.fallible_calls;
    test_buffer(w, 24 * sizeof *w);
    assert_int_equal(to_pack, mock.fallible_calls - before);
    tear_down_device(NULL);
}

static void update_driver(VkPhysicalDeviceProperties *properties) { properties->driverVersion++; }

TEST(a_new_driver_verifies_again) {
    const struct folder folder = folder_create();
    long submits[3];
    for (int process = 0; process < 3; process++) {
        mock = (struct mock){process == 2 ? update_driver : NULL};
        assert_ok(tour_from_scratch(NULL, folder.path));
        submits[process] = mock.submits;
    }
    assert_true(10 * submits[1] < submits[0] && 10 * submits[1] < submits[2]);
    folder_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_fails_in_turn),
        cmocka_unit_test(the_device_is_lost_at_each_stage),
        cmocka_unit_test(or_while_plans_are_made_side_by_side),
        cmocka_unit_test(a_pipeline_that_does_not_build_is_replaced),
        cmocka_unit_test(compiled_kernels_reach_the_next_process_unless_they_are_damaged),
        cmocka_unit_test(packing_another_small_layer_takes_only_its_own_buffer),
        cmocka_unit_test(a_new_driver_verifies_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
