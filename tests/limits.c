/* Vulkan on a lesser device than the one at hand. */
#include "base/arith.h"
#include "device/wisdom.h"
#include "mock_driver.h"
#include "plan/solver.h"
#include "support.h"
#include "vulkan/launches.h"

#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { FEW_WORKGROUPS = 3, SHORT_RANGE = 1024, BARE_RANGE = 2 << 20 };

static void to_the_least(VkPhysicalDeviceProperties *properties) {
    VkPhysicalDeviceLimits *limits = &properties->limits;
    limits->maxComputeSharedMemorySize = 16 << 10;
    limits->maxComputeWorkGroupInvocations = limits->maxComputeWorkGroupSize[0] = 128;
    limits->maxComputeWorkGroupCount[0] = FEW_WORKGROUPS;
    limits->maxStorageBufferRange = SHORT_RANGE;
}

/* Which has no control of subgroups, and so none of the optional features. */
static void to_vulkan_1_2(VkPhysicalDeviceProperties *properties) {
    to_the_least(properties);
    properties->apiVersion = VK_API_VERSION_1_2;
}

static void to_vulkan_1_0(VkPhysicalDeviceProperties *properties) { properties->apiVersion = VK_API_VERSION_1_0; }

static void to_bindings(VkPhysicalDeviceProperties *properties) {
    to_the_least(properties);
    properties->limits.maxStorageBufferRange = BARE_RANGE;
}

static void open_as(struct mock settings) {
    mock = settings;
    set_up_device(NULL);
}

static void verify(const char *text, uint32_t candidates) {
    const struct lathe_problem problem = parsed(text);
    verified_survey(&problem, candidates);
}

static void verify_each_family(void) {
    verify("conv n=4 c=5 k=7 in=9x21 kernel=3 pad=1", 1);
    verify("conv_transpose n=2 c=6 k=5 in=170 kernel=4 stride=2 pad=1", 1);
    verify("matmul m=70 n=45 k=19", 1);
    verify("matmul m=720 n=1 k=32 w=f16", 1);
    assert_int_equal(mock.widest_dispatch, FEW_WORKGROUPS);
}

TEST(every_solver_is_right_under_the_lowest_limits) {
    open_as((struct mock){to_the_least});
    verify_each_family();
}

TEST(and_on_vulkan_1_2) {
    open_as((struct mock){to_vulkan_1_2});
    assert_int_equal(tested.device->info.features & ~LATHE_FEATURE_F16, LATHE_FEATURE_ADDRESS);
    verify("matmul m=720 n=1 k=32 w=f16", 1);
}

TEST(and_on_vulkan_1_1_with_no_feature_at_all) {
    open_as((struct mock){to_bindings, .bare = true});
    assert_int_equal(tested.device->info.features, 0);
    verify_each_family();
    /* All five operands at once, with neighbours in one word of y; unaligned blocks; and a store to scratch. */
    verify("matmul m=33 n=3 k=40 packed=0 bias=1 residual=1 x=f16 y=f16", 1);
    verify("matmul m=19 n=1 k=64 w=q4_0 packed=0", 1);
    verify("softmax n=2 in=1031", 8);
    struct lathe_ceilings ceilings; /* a recording of more dispatches than a pool has sets, with no operands */
    assert_ok(lathe_device_probe(tested.device, &ceilings));
}

TEST(without_addresses_a_tensor_may_lie_anywhere_but_must_fit_a_binding) {
    enum { LENGTH = (BARE_RANGE - BUFFER_ALIGNMENT) / sizeof(float), BYTES = LENGTH * sizeof(float) };
    open_as((struct mock){to_bindings, .bare = true});
    char text[64];
    (void)snprintf(text, sizeof text, "conv c=1 k=1 in=%d kernel=1", LENGTH);
    const struct lathe_plan *plan = test_plan(text, NULL);
    struct lathe_args args = args_for(plan, floats_of(LENGTH, 3), test_weights(plan, (float[]){2}, sizeof(float)));
    assert_ok(lathe_buffer_view(test_buffer(NULL, (size_t)5 * BARE_RANGE), (size_t)3 * BARE_RANGE - 4, BYTES, &args.y));
    assert_memory_equal(run_and_read(plan, &args), floats_of(LENGTH, 6), BYTES);
    lathe_buffer_destroy(args.y);

    struct lathe_problem longer = parsed(text);
    longer.in[0]++;
    struct lathe_plan *refused;
    assert_fails(lathe_plan_create(tested.device, &longer, NULL, &refused), LATHE_UNSUPPORTED, "reach only");
}

TEST(an_older_device_is_refused_by_name) {
    mock = (struct mock){to_vulkan_1_0};
    struct lathe_device *device;
    assert_fails(lathe_device_open("vulkan", NULL, &device), LATHE_UNSUPPORTED, "lacks Vulkan 1.1");
    assert_true(mock.asked_for_portable_drivers);
}

TEST(a_tensor_may_span_several_allocations) {
    open_as((struct mock){.largest_allocation = (uint64_t)16 * MIB});
    if (!gpu_of(tested.device)->hardware.largest_sparse_buffer) skip();
    verify("conv c=1 k=40 in=512x512 kernel=1", 1);
}

TEST(a_buffer_past_the_limit_is_refused) {
    open_as((struct mock){.largest_allocation = MIB});
    struct lathe_buffer *buffer;
    assert_fails(lathe_buffer_create(tested.device, (size_t)100 * MIB, &buffer), LATHE_OUT_OF_MEMORY, "allows at most");
}

TEST(so_is_what_a_kernel_cannot_count_however_large_the_memory) {
    static const char *const cases[][2] = {{"conv c=1 k=1 in=50000x50000 kernel=1", "2^31"},
                                           {"matmul m=1 n=1 k=1100000000", "2^30"},
                                           {"matmul m=1100000000 n=1 k=1", "2^30"}};
    open_as((struct mock){0});
    tested.device->info.memory_bytes = UINT64_C(1) << 40;
    const long allocations = mock.fallible_calls;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct lathe_problem problem = parsed(cases[i][0]);
        struct lathe_plan *plan;
        assert_fails(lathe_plan_create(tested.device, &problem, NULL, &plan), LATHE_UNSUPPORTED, cases[i][1]);
    }
    assert_int_equal(mock.fallible_calls, allocations);
}

/* Which is how a plan shows that it was not verified at full size. */
TEST(a_plan_needs_no_memory_for_its_own_tensors) {
    open_as((struct mock){.largest_allocation = 4 * MIB});
    test_plan("conv n=3 c=2 k=2 in=2048x2052 kernel=3 pad=1", NULL);
    assert_true(mock.submits > 10);
}

static long submits_of(const struct lathe_step *steps, size_t count) {
    struct lathe_sequence *sequence;
    assert_ok(lathe_sequence_create(tested.device, steps, count, &sequence));
    const long before = mock.submits;
    assert_ok(lathe_sequence_run(tested.stream, sequence));
    assert_ok(lathe_stream_wait(tested.stream));
    lathe_sequence_destroy(sequence);
    return mock.submits - before;
}

TEST(long_work_is_cut_into_short_submits) {
    enum { LENGTH = 1 << 18, PIECES = 8 };
    open_as((struct mock){0});
    struct lathe_plan *plan = test_plan("conv c=1 k=1 in=262144 kernel=2 pad_end=1", NULL);
    float *x = test_memory(LENGTH * sizeof *x);
    for (int i = 0; i < LENGTH; i++) x[i] = (float)(i % 251);
    const struct lathe_weights *weights = test_weights(plan, (float[]){2, 1}, 2 * sizeof(float));
    struct lathe_step steps[] = {{plan, args_for(plan, x, weights)}, {plan, args_for(plan, x, weights)}};
    assert_int_equal(submits_of(steps, 2), 1);
    const float *expected = read_floats(steps[0].args.y, LENGTH * sizeof *x);
    assert_true(expected[LENGTH - 2] == 2 * x[LENGTH - 2] + x[LENGTH - 1]);

    plan->launches.seconds = 0.6 * SUBMIT_SECONDS;
    assert_true(submits_of(steps, 2) >= 2);

    plan->launches.seconds = PIECES * SUBMIT_SECONDS;
    steps[0].args = args_for(plan, x, weights);
    assert_true(submits_of(steps, 1) >= PIECES);
    assert_memory_equal(read_floats(steps[0].args.y, LENGTH * sizeof *x), expected, LENGTH * sizeof *x);

    const struct lathe_args args = args_for(plan, x, weights);
    const long before = mock.submits;
    assert_memory_equal(run_and_read(plan, &args), expected, LENGTH * sizeof *x);
    assert_true(mock.submits - before >= PIECES);
}

/* The cost model has a few favourites for each band of lengths, and an odd length may have a kernel of its own. */
TEST(ever_new_lengths_share_a_few_pipelines) {
    enum { LENGTHS = 300 };
    open_as((struct mock){0});
    long verified = 0;
    for (int i = 0; i < LENGTHS; i++) {
        char text[64];
        (void)snprintf(text, sizeof text, "conv c=2 k=2 in=%d kernel=3 pad=1", 2000 + i * 1237 % 9001);
        const long submits = mock.submits;
        test_plan(text, NULL);
        verified += mock.submits > submits;
    }
    assert_in_range(mock.pipelines, 1, LENGTHS / 15);
    assert_in_range(verified, 1, LENGTHS / 15);
}

static const struct lathe_plan_info *plan_of_product(int m, int n, int k) {
    char text[64];
    (void)snprintf(text, sizeof text, "matmul m=%d n=%d k=%d batch=2 packed=0 w=f16", m, n, k);
    return lathe_plan_describe(test_plan(text, NULL));
}

static const char *solver_of_product(int m, int k) { return plan_of_product(m, 1, k)->solver; }

/* The two products of attention, as its cache grows by a token at a time. */
TEST(so_do_the_ever_new_shapes_of_an_unpacked_w) {
    enum { FIRST = 70, TOKENS = 600, HEAD = 32 };
    open_as((struct mock){0});
    const char *own = solver_of_product(FIRST, HEAD);
    for (int length = FIRST; length < FIRST + TOKENS; length++) {
        solver_of_product(length, HEAD);
        solver_of_product(HEAD, length);
    }
    assert_in_range(mock.pipelines, 1, 24);
    assert_string_equal(solver_of_product(5000, HEAD), "matmul_any_shape");
    assert_string_not_equal(own, "matmul_any_shape");
    lt_memos_clear(tested.device);
    assert_string_equal(solver_of_product(FIRST, HEAD), own);
    assert_string_not_equal(solver_of_product(512, 256), "matmul_any_shape");
}

TEST(and_prompts_of_ever_new_lengths_run_on_matrices) {
    enum { FIRST = 300, LENGTHS = 32, HEAD = 96 };
    static const char on_matrices[] = "matrices=1";
    open_as((struct mock){0});
    for (int length = FIRST; length < FIRST + LENGTHS; length++) {
        plan_of_product(length, length, HEAD);
        plan_of_product(HEAD, length, length);
    }
    const long pipelines = mock.pipelines;
    for (int length = FIRST + LENGTHS; length < FIRST + 2 * LENGTHS; length++) {
        assert_non_null(strstr(plan_of_product(length, length, HEAD)->config, on_matrices));
        assert_non_null(strstr(plan_of_product(HEAD, length, length)->config, on_matrices));
    }
    assert_int_equal(mock.pipelines, pipelines);
}

TEST(many_plans_compile_side_by_side_and_none_twice) {
    const struct lathe_problem first = parsed("conv c=1 k=2 in=300 kernel=3"), second = parsed("matmul m=3 n=1 k=8");
    const struct lathe_plan_options unknown = {.solver = "none", .candidates = 1, .runs = 1};
    struct lathe_plan_request requests[] = {{&first}, {&first}, {&first, &unknown}, {&second}, {&second}};
    open_as((struct mock){0});
    mock.pipelines = 0;
    mock.awaits_company = true;
    omp_set_num_threads(COUNT_OF(requests));
    assert_refused(lathe_plan_create_many(tested.device, requests, COUNT_OF(requests)), "solver=none");
    assert_true(mock.had_company);
    assert_int_equal(mock.pipelines, 2);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        assert_int_equal(requests[i].plan == NULL, i == 2);
        assert_int_equal(requests[i].status.code, i == 2 ? LATHE_BAD_ARGUMENT : LATHE_OK);
        lathe_plan_destroy(requests[i].plan);
    }
}

#define THEN_CLOSE(test) cmocka_unit_test_teardown(test, tear_down_device)

int main(void) {
    const struct CMUnitTest tests[] = {
        THEN_CLOSE(every_solver_is_right_under_the_lowest_limits),
        THEN_CLOSE(and_on_vulkan_1_2),
        THEN_CLOSE(and_on_vulkan_1_1_with_no_feature_at_all),
        THEN_CLOSE(without_addresses_a_tensor_may_lie_anywhere_but_must_fit_a_binding),
        cmocka_unit_test(an_older_device_is_refused_by_name),
        THEN_CLOSE(a_tensor_may_span_several_allocations),
        THEN_CLOSE(a_buffer_past_the_limit_is_refused),
        THEN_CLOSE(so_is_what_a_kernel_cannot_count_however_large_the_memory),
        THEN_CLOSE(a_plan_needs_no_memory_for_its_own_tensors),
        THEN_CLOSE(long_work_is_cut_into_short_submits),
        THEN_CLOSE(ever_new_lengths_share_a_few_pipelines),
        THEN_CLOSE(so_do_the_ever_new_shapes_of_an_unpacked_w),
        THEN_CLOSE(and_prompts_of_ever_new_lengths_run_on_matrices),
        THEN_CLOSE(many_plans_compile_side_by_side_and_none_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
