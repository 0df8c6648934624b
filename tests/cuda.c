/* Machines on which CUDA cannot run, a caller's own stream and memory, and the tilings that no estimate favours. */
#include "base/number.h"
#include "device/device.h"
#include "support.h"

#include <lathe/cuda.h>
#include <stdlib.h>
#include <string.h>

static bool libraries_are_missing;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags) {
    /* Vulkan's drivers have no part in this. */
    return libraries_are_missing || !strstr(name, "libcu") ? NULL : __real_dlopen(name, flags);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static size_t device_count(void) {
    size_t count;
    assert_ok(lathe_device_list(NULL, 0, &count));
    return count;
}

static void assert_only_the_cpu_is_listed(const char *reason) {
    struct lathe_device *device;
    assert_int_equal(device_count(), 1);
    assert_fails(lathe_device_open("cuda", NULL, &device), LATHE_UNSUPPORTED, reason);
    assert_null(device);
}

TEST(what_cannot_run_is_not_listed_and_says_why) {
    struct lathe_device *device;
    assert_int_equal(device_count(), 2);
    assert_refused(lathe_device_open("cuda:1", NULL, &device), "there are 1 CUDA devices");
    libraries_are_missing = true;
    assert_only_the_cpu_is_listed("is not installed");
    libraries_are_missing = false;
    const char *const machines[][2] = {{"none", "cuInit"}, {"old", "too old"}, {"turing", "compute capability 7"}};
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        setenv("EMULATED_CUDA", machines[i][0], true);
        assert_only_the_cpu_is_listed(machines[i][1]);
    }
    unsetenv("EMULATED_CUDA");
}

TEST(a_callers_memory_runs_on_a_callers_stream) {
    const struct lathe_plan *plan = test_plan("conv c=1 k=1 in=4 kernel=2", NULL);
    struct lathe_args args = args_for(plan, (float[]){1, 2, 3, 4}, test_weights(plan, (float[]){1, 10}, 8));
    const struct lathe_buffer *own = args.y;
    assert_ok(lathe_cuda_buffer_wrap(tested.device, host_pointer(own->address), own->size, &args.y));
    assert_ok(lathe_cuda_run(NULL, plan, &args));
    assert_memory_equal(read_floats(own, own->size), ((float[]){21, 32, 43}), own->size);
    lathe_buffer_destroy(args.y);

    float on_host[3];
    assert_refused(lathe_cuda_buffer_wrap(tested.device, on_host, sizeof on_host, &args.y), "not memory of cuda:0");
    assert_refused(lathe_cuda_buffer_wrap(tested.device, host_pointer(own->address), SIZE_MAX, &args.y), "size=");
    struct lathe_device *cpu;
    assert_ok(lathe_device_open("cpu", NULL, &cpu));
    assert_refused(lathe_cuda_buffer_wrap(cpu, on_host, sizeof on_host, &args.y), "not a CUDA device");
    lathe_device_close(cpu);
}

static void verify(const char *text, const char *solver, const char *config, size_t scratch_limit) {
    const struct lathe_problem problem = parsed(text);
    struct lathe_survey_options options = lathe_survey_defaults();
    options.timed = false;
    options.plan.candidates = 1;
    options.plan.solver = solver;
    options.plan.config = config;
    options.plan.scratch_limit = scratch_limit;
    struct lathe_survey *survey;
    assert_ok(lathe_survey_create(tested.device, &problem, &options, &survey));
    const struct lathe_trial *trial = lathe_survey_trial(survey, 0);
    if (trial->verdict != LATHE_VERDICT_OK) fail_msg("%s, %s: %s", text, config ? config : solver, trial->note);
    lathe_survey_destroy(survey);
}

TEST(tilings_for_many_cores_pass) {
    const char *const cases[][2] = {
        {"conv c=40 k=33 in=2x18 kernel=3 stride=1x2 pad=1x2 bias=1 residual=1",
         "rows=64 blocks=2 teams=2 loaders=2 lines=1 stacked=1 fold=1 steps=1 ring=3 splits=2 lead=0 run=4"},
        {"conv c=32 k=64 in=9x34 kernel=3x1 pad=1x0 residual=1 act=relu",
         "rows=32 blocks=2 teams=2 loaders=2 lines=8 stacked=0 fold=0 steps=1 ring=3 splits=1 lead=1 run=4"},
        {"conv_transpose c=16 k=24 in=70 kernel=4 stride=2 pad=1 bias=1 layout=channels_last x=f16 y=f16",
         "rows=32 blocks=1 teams=1 loaders=3 lines=1 stacked=0 fold=2 steps=1 ring=2 splits=1 lead=0 run=8"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        verify(cases[i][0], "direct_coopmat", cases[i][1], LATHE_DEFAULT_SCRATCH_LIMIT);
}

#define OF_F16 " layout=channels_last x=f16 y=f16"

TEST(boxes_pass_for_each_x_and_ending) {
    const char *const cases[][3] = {
        {"conv n=3 c=96 k=72 in=3x9 kernel=3 pad=1 bias=1 act=relu" OF_F16, "winograd", "rows=128 blocks=2 splits=1"},
        {"conv c=8 k=11 in=19x5 kernel=3 pad=0x2 residual=1 act=silu" OF_F16, "direct_boxes",
         "rows=64 blocks=2 splits=1"},
        {"conv n=2 c=72 k=136 in=5x15 kernel=1 bias=1 residual=1 layout=channels_last x=f16 y=bf16", "direct_boxes",
         "rows=128 blocks=1 splits=1"},
        {"conv n=2 c=51 k=70 in=6x10 kernel=1 bias=1 residual=1 y=f16", "direct_boxes", "rows=64 blocks=2 splits=1"},
        {"matmul m=21 n=40 k=100 bias=1 act=relu", "direct_boxes", "rows=128 blocks=1 splits=2"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        verify(cases[i][0], cases[i][1], cases[i][2], LATHE_DEFAULT_SCRATCH_LIMIT);
}

TEST(weights_for_planar_boxes_serve_a_length_that_those_cannot) {
    enum { W_BYTES = sizeof(float[40][32]) };
    struct lathe_plan_options options = lathe_plan_defaults();
    options.solver = "direct_boxes";
    const struct lathe_plan *first = test_plan("conv c=32 k=40 in=8 kernel=1", &options);
    options = lathe_plan_defaults();
    options.weights = test_weights(first, floats_of(W_BYTES / sizeof(float), 1), W_BYTES);
    const struct lathe_plan *second = test_plan("conv c=32 k=40 in=1 kernel=1", &options);
    const struct lathe_args args = args_for(second, floats_of(32, 2), options.weights);
    assert_memory_equal(run_and_read(second, &args), floats_of(40, 64), sizeof(float[40]));
}

TEST(winograd_runs_only_when_it_is_named) {
    const struct lathe_problem problem = parsed("conv c=96 k=8 in=2x2 kernel=3 pad=1" OF_F16);
    const struct lathe_survey *survey = verified_survey(&problem, 1);
    const char *note = "";
    const struct lathe_trial *trial;
    for (size_t t = 0; (trial = lathe_survey_trial(survey, t)); t++)
        if (!strcmp(trial->plan.solver, "winograd")) note = trial->note;
    assert_non_null(strstr(note, "only when it is named"));
}

/* Winograd's way would round the small line away, in its sum with the large one. */
TEST(winograd_leaves_an_identity_to_the_direct_sum) {
    enum { CHANNELS = 96, SIDE = 2, TAPS = 9 };
    struct lathe_plan_options options = lathe_plan_defaults();
    options.solver = "winograd";
    const struct lathe_plan *plan =
        test_plan("conv c=96 k=1 in=2x2 kernel=3 pad=1 layout=channels_last x=f16", &options);
    const float pixels[SIDE * SIDE] = {0.25F, 2048, 2048, 0.125F}, w[CHANNELS * TAPS] = {[TAPS / 2] = 1};
    uint16_t x[SIDE * SIDE][CHANNELS] = {0};
    for (int pixel = 0; pixel < SIDE * SIDE; pixel++) x[pixel][0] = f32_to_f16(pixels[pixel]);
    const struct lathe_args args = args_for(plan, x, test_weights(plan, w, sizeof w));
    assert_memory_equal(run_and_read(plan, &args), pixels, sizeof pixels);
}

TEST(exact_sums_pass_in_each_tile_and_split) {
    verify("conv n=2 c=11 k=70 in=9x9 kernel=3x2 bias=1 residual=1 act=relu precision=exact", "gather_tiled",
           "rows=128 positions=128 splits=2", LATHE_DEFAULT_SCRATCH_LIMIT);
    verify("matmul batch=2 m=67 n=20 k=64 w=q5_0 bias=1 precision=exact", "gather_tiled",
           "rows=64 positions=128 splits=1", LATHE_DEFAULT_SCRATCH_LIMIT);
}

TEST(depthwise_kernels_of_any_length_go_in_turns) {
    verify("conv c=3 k=6 groups=3 in=13x7 kernel=11x2 stride=2x1 pad=4x1 pad_mode=reflect residual=1", "depthwise",
           NULL, LATHE_DEFAULT_SCRATCH_LIMIT);
}

TEST(both_operands_go_in_chunks_that_fit_the_scratch) {
    verify("matmul m=70 n=150 k=64 w=q4_0 bias=1 packed=0", "matmul", NULL, 16 << 10);
    verify("matmul m=70 n=150 k=160 w=q5_0 bias=1", "matmul", NULL, 24 << 10);
}

TEST(cublaslt_goes_in_rounds_that_fit_the_scratch) {
    verify("conv n=3 c=5 k=7 in=9x11 kernel=3 pad=1 bias=1 residual=1", "cublaslt", NULL, 16 << 10);
    verify("conv n=2 c=12 k=18 groups=6 in=21 kernel=3 layout=channels_last", "cublaslt", NULL, 5 << 10);
    verify("matmul batch=4 m=9 n=20 k=40 packed=0 bias=1", "cublaslt", NULL, 18 << 10);
}

TEST(without_cublaslt_its_solver_says_so) {
    struct lathe_device *device;
    assert_ok(lathe_device_open("cuda", NULL, &device));
    const struct lathe_problem problem = parsed("matmul m=8 n=32 k=16");
    struct lathe_plan_options options = lathe_plan_defaults();
    options.solver = "cublaslt";
    struct lathe_plan *plan;
    libraries_are_missing = true;
    assert_fails(lathe_plan_create(device, &problem, &options, &plan), LATHE_UNSUPPORTED, "is not installed");
    assert_ok(lathe_plan_create(device, &problem, NULL, &plan));
    libraries_are_missing = false;
    lathe_plan_destroy(plan);
    lathe_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_cannot_run_is_not_listed_and_says_why),
        cmocka_unit_test(a_callers_memory_runs_on_a_callers_stream),
        cmocka_unit_test(tilings_for_many_cores_pass),
        cmocka_unit_test(boxes_pass_for_each_x_and_ending),
        cmocka_unit_test(weights_for_planar_boxes_serve_a_length_that_those_cannot),
        cmocka_unit_test(winograd_runs_only_when_it_is_named),
        cmocka_unit_test(winograd_leaves_an_identity_to_the_direct_sum),
        cmocka_unit_test(exact_sums_pass_in_each_tile_and_split),
        cmocka_unit_test(depthwise_kernels_of_any_length_go_in_turns),
        cmocka_unit_test(both_operands_go_in_chunks_that_fit_the_scratch),
        cmocka_unit_test(cublaslt_goes_in_rounds_that_fit_the_scratch),
        cmocka_unit_test(without_cublaslt_its_solver_says_so),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
