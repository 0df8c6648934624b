/* The parts of the accuracy contract, and of the CPU's own promises, that the verifier's three passes do not reach. */
#include "base/arith.h"
#include "base/random.h"
#include "plan/offers.h"
#include "plan/plan.h"
#include "reference/reference.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EVERY_CONFIGURATION = 100000, SOME_CONFIGURATIONS = 6 };

/* A problem with f32 x and y, and random inputs that a test may then change. */
struct sample {
    const char *text;
    struct lathe_problem problem;
    struct lathe_shape shape;
    float *x;
    void *w;
};

static struct sample sample_of(const char *text) {
    struct sample s = {text, parsed(text), shape_of(text)};
    s.x = test_memory(s.shape.x_bytes);
    s.w = test_memory(s.shape.w_bytes);
    assert_ok(lathe_fill_random(&s.problem, LATHE_TENSOR_X, 1, s.x, s.shape.x_bytes));
    assert_ok(lathe_fill_random(&s.problem, LATHE_TENSOR_W, 1, s.w, s.shape.w_bytes));
    return s;
}

/* What y must be. A tolerance that is not finite lets it be anything. */
struct expectation {
    double value, tolerance;
};

static struct expectation *expectations_of(const struct sample *s) {
    struct lathe_problem canonical;
    assert_ok(lt_problem_canonical(&s->problem, &canonical));
    const struct reference r = lt_reference(&canonical);
    const int64_t count = (int64_t)(s->shape.y_bytes / sizeof(float)), per_item = r.channels * r.pixels;
    double *largest = test_memory(r.items * sizeof *largest);
    for (int64_t i = 0; i < r.items * per_item; i++)
        largest[i / per_item] = fmax(largest[i / per_item], isnan(s->x[i]) ? INFINITY : fabsf(s->x[i]));
    struct expectation *expected = test_memory(count * sizeof *expected);
    for (int64_t i = 0; i < count; i++) {
        const struct spot spot = lt_reference_spot(&r, i);
        const struct sum sum = lt_reference_sum(&r, &(struct inputs){s->x, s->w}, &spot);
        expected[i] = (struct expectation){lt_reference_activate(&canonical, sum.value),
                                           lt_reference_tolerance(&canonical, &sum, largest[spot.item])};
    }
    return expected;
}

/* Holds every output of the candidates to the contract, and returns how many were of `solver`. */
static int check_candidates(const struct sample *s, uint32_t candidates, const char *solver) {
    const struct expectation *expected = expectations_of(s);
    const struct lathe_survey *survey = verified_survey(&s->problem, candidates);
    int count = 0;
    for (size_t t = 0; lathe_survey_trial(survey, t); t++) {
        const struct lathe_plan *plan = lathe_survey_plan(survey, t);
        if (!plan) continue;
        const struct lathe_args args = args_for(plan, s->x, test_weights(plan, s->w, s->shape.w_bytes));
        const float *y = run_and_read(plan, &args);
        for (size_t i = 0; i < s->shape.y_bytes / sizeof *y; i++) {
            const struct expectation e = expected[i];
            if (isfinite(e.value) ? isfinite(e.tolerance) && !(fabs(y[i] - e.value) <= e.tolerance) : isfinite(y[i]))
                fail_msg("'%s', %s %s: y[%zu] is %g, not %g within %g", s->text, plan->info.solver, plan->info.config,
                         i, y[i], e.value, e.tolerance);
        }
        count += !strcmp(plan->info.solver, solver);
    }
    return count;
}

/* With one tap in each filter, an output whose input is zero has only 2^-16 X W to spend, while all the rest of its
 * tile is as large as X and feeds the rounding errors of the transforms. */
TEST(winograd_fits_the_contract_where_it_is_tightest) {
    static const char *const texts[] = {
        "conv c=1 k=4 in=24x24 kernel=2", "conv c=1 k=9 in=30x30 kernel=3", "conv c=1 k=25 in=16x16 kernel=5",
        "conv c=1 k=3 in=2000 kernel=3",  "conv c=1 k=7 in=1000 kernel=7",  "conv c=1 k=11 in=1000 kernel=11",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct sample s = sample_of(texts[i]);
        const int64_t taps = s.problem.out_channels;
        for (int64_t j = 0; j < taps * taps; j++) ((float *)s.w)[j] *= (float)(j / taps == j % taps);
        for (size_t j = 0; j < s.shape.x_bytes / sizeof *s.x; j++)
            s.x[j] = random_bits(i, j) % 5 ? copysignf(1 - fabsf(s.x[j]) / 16, s.x[j]) : 0;
        assert_true(check_candidates(&s, EVERY_CONFIGURATION, "winograd") > 0);
    }
}

static const struct {
    const char *text, *solver;
} batches[] = {
    {"conv n=3 c=17 k=20 in=6x7 kernel=3 pad=1", "winograd"},
    {"conv n=3 c=17 k=20 in=40 kernel=11 dilation=2 pad=10", "winograd"},
    {"conv n=3 c=17 k=20 in=6x7 kernel=3 pad=1 precision=exact", "direct"},
    {"conv n=3 c=18 k=18 groups=18 in=6x7 kernel=3 pad=1 precision=exact", "depthwise"},
    {"conv n=3 c=5 k=7 in=4x8 kernel=1 precision=exact", "pointwise"},
    {"conv_transpose n=3 c=5 k=4 in=9 kernel=3 stride=2 precision=exact", "col2im"},
    {"matmul m=20 n=3 k=37", "matvec"},
    {"matmul m=20 n=19 k=37", "matmul"},
    {"matmul m=20 n=3 k=64 w=q4_0", "quantised"},
    {"matmul m=20 n=3 k=256 w=q4_K", "quantised"},
};

TEST(an_infinity_or_nan_reaches_what_depends_on_it_and_no_other_item) {
    for (size_t i = 0; i < 2 * COUNT_OF(batches); i++) {
        const struct sample s = sample_of(batches[i / 2].text);
        const size_t count = s.shape.x_bytes / sizeof *s.x;
        /* The first and the last value of the middle item, next to its neighbours' own. */
        s.x[count / 3] = s.x[2 * count / 3 - 1] = i % 2 ? NAN : INFINITY;
        assert_true(check_candidates(&s, SOME_CONFIGURATIONS, batches[i / 2].solver) > 0);
    }
}

TEST(inputs_of_1e30_and_1e_minus_30_keep_their_accuracy) {
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        const struct sample s = sample_of(batches[i].text);
        const size_t count = s.shape.x_bytes / sizeof *s.x, items = s.problem.op == LATHE_MATMUL ? s.problem.n : 3;
        for (size_t j = 0; j < count; j++) s.x[j] *= j / (count / items) % 2 ? 1e30F : 1e-30F;
        assert_true(check_candidates(&s, SOME_CONFIGURATIONS, batches[i].solver) > 0);
    }
}

TEST(activations_are_accurate_along_the_whole_line) {
    static const char *const texts[] = {"conv c=1 k=1 in=16384 kernel=1 precision=exact act=silu",
                                        "conv c=1 k=1 in=16384 kernel=1 precision=exact act=gelu",
                                        "conv c=1 k=1 in=16384 kernel=1 precision=exact act=tanh"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct sample s = sample_of(texts[i]);
        *(float *)s.w = 1;
        for (int j = 0; j < s.problem.in[0]; j++) s.x[j] = j % 2 ? 12 * s.x[j] : ldexpf(s.x[j], j / 2 % 240 - 120);
        s.x[0] = NAN;
        assert_true(check_candidates(&s, 1, "pointwise") > 0);
    }
}

static struct lathe_device *with_threads(uint32_t threads) {
    struct lathe_device *device;
    assert_ok(lathe_device_open("cpu", &(struct lathe_device_options){.threads = threads}, &device));
    return device;
}

/* The configuration with the best estimate, found with nothing allocated or run. Every first knob is the threads. */
static struct offer best_offer(struct lathe_device *device, const char *text) {
    const struct lathe_problem problem = parsed(text);
    const struct lathe_plan_options options = lathe_plan_defaults();
    struct task task;
    assert_ok(lt_task(device, &problem, &options, &task));
    struct offer best = {.seconds = INFINITY};
    for (const struct solver *const *solver = device->solvers; *solver; solver++) {
        if (!((*solver)->families & task.family)) continue;
        struct offers offers;
        assert_ok(lt_offers_collect(&task, *solver, &options, &offers));
        if (offers.count && offers.kept->seconds < best.seconds) best = *offers.kept;
        free(offers.kept);
    }
    if (!isfinite(best.seconds)) fail_msg("'%s': nothing is offered", text);
    return best;
}

TEST(only_large_problems_are_given_many_threads) {
    struct lathe_device *device = with_threads(16);
    assert_int_equal(best_offer(device, "conv c=4 k=4 in=8x8 kernel=3").knob[0], 1);
    assert_int_equal(best_offer(device, "matmul m=64 n=1 k=64 w=q4_0").knob[0], 1);
    assert_int_equal(best_offer(device, "conv c=128 k=128 in=512x512 kernel=3").knob[0], 16);
    assert_int_equal(best_offer(device, "matmul m=4096 n=1 k=4096 w=q4_0").knob[0], 16);
    lathe_device_close(device);
}

TEST(extreme_shapes_have_a_configuration_within_the_scratch_limit) {
    static const char *const texts[] = {
        "conv c=256 k=3 in=1024x1024 kernel=3 pad=1",
        "conv c=3 k=256 in=1536x1536 kernel=3 pad=1",
        "conv c=2 k=2 in=4x4 kernel=3 dilation=1000000000 pad=1000000000",
        "conv c=1 k=2 in=200000000 kernel=3 stride=90000000",
        "conv c=100000000 k=1 in=1 kernel=1",
        "conv c=1 k=1 in=3000000 kernel=2000000",
        "conv_transpose c=2 k=2 in=3 kernel=3 stride=100000",
        "matmul m=170000 n=3 k=2592 w=f16",
        "matmul m=1 n=1 k=200000000 x=f16",
        "matmul m=100000000 n=1 k=32 w=q4_0",
    };
    struct lathe_device *device = with_threads(64);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct lathe_shape shape = shape_of(texts[i]);
        assert_in_range(best_offer(device, texts[i]).scratch_bytes, 1,
                        max64(64 * MIB, (int64_t)(shape.x_bytes + shape.y_bytes)));
    }
    lathe_device_close(device);
}

/* Inside a caller's own parallel region, OpenMP grants one thread however many the plan asks for. */
TEST(a_team_that_is_short_of_threads_still_does_all_the_work) {
    const struct sample s = sample_of("conv c=32 k=32 in=64x64 kernel=3");
    const struct lathe_plan *plan = test_plan(s.text, NULL);
    const struct lathe_weights *weights = test_weights(plan, s.w, s.shape.w_bytes);
    const struct lathe_args alone = args_for(plan, s.x, weights), nested = args_for(plan, s.x, weights);
    lathe_status status;
#pragma omp parallel num_threads(2)
#pragma omp single
    status = lathe_run(tested.stream, plan, &nested);
    assert_ok(status);
    assert_memory_equal(read_floats(nested.y, s.shape.y_bytes), run_and_read(plan, &alone), s.shape.y_bytes);
}

/* A recording's steps share one start of the threads, with a barrier of Lathe's own between them. */
TEST(a_sequence_on_any_number_of_threads_equals_its_steps) {
    enum { STEPS = 9 };
    static const uint32_t teams[] = {2, 3, 70};
    const struct sample s = sample_of("matmul m=2048 n=4 k=2048 w=q4_0");
    for (size_t t = 0; t < COUNT_OF(teams); t++) {
        struct lathe_device *device = with_threads(teams[t]);
        char config[LATHE_CONFIG_TEXT_SIZE];
        (void)snprintf(config, sizeof config, "threads=%u rows=4 filters=16", teams[t]);
        struct lathe_plan_options options = lathe_plan_defaults();
        options.config = config;
        struct lathe_plan *plan;
        struct lathe_weights *weights;
        struct lathe_stream *stream;
        struct lathe_buffer *scratch, *tensors[2];
        assert_ok(lathe_plan_create(device, &s.problem, &options, &plan));
        assert_ok(
            lathe_weights_pack(plan, (struct lathe_bytes){s.w, s.shape.w_bytes}, (struct lathe_bytes){0}, &weights));
        assert_ok(lathe_stream_create(device, &stream));
        assert_ok(lathe_buffer_create(device, plan->info.scratch_bytes, &scratch));
        float *data[] = {test_memory(s.shape.x_bytes), test_memory(s.shape.x_bytes)},
              *expected = test_memory(s.shape.x_bytes);
        for (int i = 0; i < 2; i++) assert_ok(lathe_buffer_wrap(device, data[i], s.shape.x_bytes, &tensors[i]));

        struct lathe_step steps[STEPS];
        memcpy(data[0], s.x, s.shape.x_bytes);
        for (int i = 0; i < STEPS; i++) {
            steps[i] = (struct lathe_step){plan, {tensors[i % 2], tensors[1 - i % 2], weights, scratch}};
            assert_ok(lathe_run(stream, plan, &steps[i].args));
        }
        memcpy(expected, data[STEPS % 2], s.shape.x_bytes);
        struct lathe_sequence *sequence;
        assert_ok(lathe_sequence_create(device, steps, STEPS, &sequence));
        for (int replay = 0; replay < 2; replay++) {
            memcpy(data[0], s.x, s.shape.x_bytes);
            memset(data[1], 0, s.shape.x_bytes);
            assert_ok(lathe_sequence_run(stream, sequence));
            assert_memory_equal(data[STEPS % 2], expected, s.shape.x_bytes);
        }
        lathe_sequence_destroy(sequence);
        for (int i = 0; i < 2; i++) lathe_buffer_destroy(tensors[i]);
        lathe_buffer_destroy(scratch);
        lathe_stream_destroy(stream);
        lathe_weights_destroy(weights);
        lathe_plan_destroy(plan);
        lathe_device_close(device);
    }
}

/* The two packings have one size, and differ in the order of their terms. */
TEST(patches_of_one_layout_do_not_take_the_weights_of_the_other) {
    const struct sample planar = sample_of("conv c=2 k=16 in=20x20 kernel=3");
    const struct lathe_problem last = parsed("conv c=2 k=16 in=20x20 kernel=3 layout=channels_last");
    struct lathe_plan_options options = lathe_plan_defaults();
    options.solver = "patches";
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    assert_ok(lathe_plan_create(tested.device, &last, &options, &plan));
    assert_ok(lathe_weights_pack(plan, (struct lathe_bytes){planar.w, planar.shape.w_bytes}, (struct lathe_bytes){0},
                                 &weights));
    lathe_plan_destroy(plan);
    options.weights = weights;
    assert_int_equal(lathe_plan_create(tested.device, &planar.problem, &options, &plan).code, LATHE_UNSUPPORTED);
    lathe_weights_destroy(weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winograd_fits_the_contract_where_it_is_tightest),
        cmocka_unit_test(an_infinity_or_nan_reaches_what_depends_on_it_and_no_other_item),
        cmocka_unit_test(inputs_of_1e30_and_1e_minus_30_keep_their_accuracy),
        cmocka_unit_test(activations_are_accurate_along_the_whole_line),
        cmocka_unit_test(only_large_problems_are_given_many_threads),
        cmocka_unit_test(extreme_shapes_have_a_configuration_within_the_scratch_limit),
        cmocka_unit_test(patches_of_one_layout_do_not_take_the_weights_of_the_other),
        cmocka_unit_test(a_team_that_is_short_of_threads_still_does_all_the_work),
        cmocka_unit_test(a_sequence_on_any_number_of_threads_equals_its_steps),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
