/* The public calls, on the device under test. Values are small whole numbers, which every precision gets exactly. */
#include "base/arith.h"
#include "support.h"

#include <math.h>
#include <string.h>

/* Each output is twice its input plus the next input. */
#define FILTER "conv c=1 k=1 in=4 kernel=2 pad_end=1"
static const float filter_x[] = {1, 2, 3, 4}, filter_w[] = {2, 1}, filter_y[] = {4, 7, 10, 8};

static void assert_values(const float *found, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) < 0.01F)) fail_msg("y[%zu] is %g, not %g", i, found[i], expected[i]);
}

struct ready {
    struct lathe_plan *plan;
    struct lathe_args args;
};

static struct ready ready_filter(const char *text) {
    struct lathe_plan *plan = test_plan(text, NULL);
    return (struct ready){plan, args_for(plan, filter_x, test_weights(plan, filter_w, sizeof filter_w))};
}

TEST(devices_are_listed_with_the_cpu_first) {
    struct lathe_device_info first;
    size_t count;
    assert_ok(lathe_device_list(&first, 1, &count));
    assert_true(count >= 1);
    assert_string_equal(first.name, "cpu");

    struct lathe_device *other;
    assert_refused(lathe_device_open("abacus", NULL, &other), "device=abacus");
    assert_refused(lathe_device_open("vulkan:x", NULL, &other), "device=vulkan:x");
    assert_null(other);
}

TEST(buffers_and_views_share_bytes) {
    struct lathe_buffer *whole = test_buffer("abcdefghij", 11), *view;
    assert_ok(lathe_buffer_view(whole, 3, 4, &view));
    assert_ok(lathe_buffer_write(tested.stream, view, 1, "XYZ", 3));
    char text[11];
    assert_ok(lathe_buffer_read(tested.stream, whole, 0, text, sizeof text));
    assert_string_equal(text, "abcdXYZhij");

    assert_refused(lathe_buffer_write(tested.stream, view, 2, "XYZ", 3), "offset=2");
    assert_refused(lathe_buffer_read(tested.stream, view, SIZE_MAX, text, 2), "offset=");
    lathe_buffer_destroy(view);
    assert_refused(lathe_buffer_view(whole, 8, 4, &view), "offset=8");
    assert_fails(lathe_buffer_create(tested.device, SIZE_MAX, &view), LATHE_OUT_OF_MEMORY, "size=");
}

TEST(only_the_cpu_borrows_host_memory) {
    float y[4];
    struct ready filter = ready_filter(FILTER);
    const lathe_status status = lathe_buffer_wrap(tested.device, y, sizeof y, &filter.args.y);
    if (strcmp(lathe_device_describe(tested.device)->name, "cpu") != 0) {
        assert_fails(status, LATHE_UNSUPPORTED, "lathe_buffer_write");
        return;
    }
    assert_ok(status);
    assert_ok(lathe_run(tested.stream, filter.plan, &filter.args));
    assert_values(y, filter_y, 4);
    lathe_buffer_destroy(filter.args.y);
}

TEST(one_call_does_it_all) {
    static const float x[] = {1, 2, 3, 4}, w[] = {1, 1, 2, -3}, bias[] = {10, 1}, residual[] = {1, 0, 2, 9};
    static const char *const texts[] = {"matmul m=2 n=2 k=2 bias=1 residual=1 act=relu",
                                        "matmul m=2 n=2 k=2 bias=1 residual=1 act=relu packed=0"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        float y[4];
        const struct lathe_problem problem = parsed(texts[i]);
        struct lathe_host_args args = {
            {x, sizeof x}, {w, sizeof w}, {bias, sizeof bias}, {residual, sizeof residual}, y, sizeof y};
        assert_ok(lathe_compute(tested.device, &problem, &args));
        assert_values(y, (float[]){14, 0, 19, 4}, 4);
        args.x.size = 12;
        assert_refused(lathe_compute(tested.device, &problem, &args), "x has 12 bytes");
    }
}

TEST(weights_serve_other_input_sizes) {
    const struct ready first = ready_filter(FILTER);
    struct lathe_plan_options options = lathe_plan_defaults();
    options.weights = first.args.weights;
    enum { LENGTH = 1000 };
    const struct lathe_plan *longer = test_plan("conv n=2 c=1 k=1 in=501 kernel=2 act=relu", &options);
    const struct lathe_args args = args_for(longer, floats_of(LENGTH + 2, 5), options.weights);
    assert_values(run_and_read(longer, &args), floats_of(LENGTH, 15), LENGTH);
    assert_values(run_and_read(first.plan, &first.args), filter_y, 4);

    struct lathe_plan *plan;
    const struct lathe_problem wider = parsed("conv c=1 k=1 in=4 kernel=3");
    assert_refused(lathe_plan_create(tested.device, &wider, &options, &plan), "weights");
}

TEST(the_residual_may_be_y_itself) {
    struct ready filter = ready_filter(FILTER " residual=1");
    assert_refused(lathe_run(tested.stream, filter.plan, &filter.args), "residual");
    filter.args.residual = filter.args.y = test_buffer(floats_of(4, 100), sizeof filter_y);
    assert_values(run_and_read(filter.plan, &filter.args), (float[]){104, 107, 110, 108}, 4);
}

TEST(a_map_may_write_over_x_unless_it_rearranges) {
    struct lathe_buffer *values = test_buffer((float[]){1, 3, 50, 10}, 4 * sizeof(float));
    const struct lathe_plan *plan = test_plan("group_norm c=2 groups=2 in=2 eps=0", NULL);
    struct lathe_args args = {values, values, .scratch = test_buffer(NULL, lathe_plan_describe(plan)->scratch_bytes)};
    assert_values(run_and_read(plan, &args), (float[]){-1, 1, 1, -1}, 4);
    assert_refused(lathe_run(tested.stream, test_plan("copy in=2x2 step=1x2", NULL), &args), "y overlaps x");
    args.w = values;
    assert_refused(lathe_run(tested.stream, plan, &args), "gain=none");
}

TEST(unpacked_weights_are_read_by_each_run) {
    const struct lathe_plan *plan = test_plan("matmul m=1 n=2 k=2 packed=0", NULL);
    struct lathe_buffer *w = test_buffer(filter_w, sizeof filter_w);
    struct lathe_args args = args_for(plan, filter_x, NULL);
    args.w = w;
    assert_values(run_and_read(plan, &args), (float[]){4, 10}, 2);
    assert_ok(lathe_buffer_write(tested.stream, w, 0, (float[]){0, 5}, sizeof filter_w));
    assert_values(run_and_read(plan, &args), (float[]){10, 20}, 2);
}

TEST(a_sequence_keeps_its_order_and_replays) {
    const struct ready filter = ready_filter(FILTER);
    struct lathe_buffer *input = test_buffer(filter_x, sizeof filter_x), *middle = test_buffer(NULL, sizeof filter_x);
    struct lathe_step steps[] = {{filter.plan, filter.args}, {filter.plan, filter.args}};
    steps[0].args.x = steps[1].args.y = input;
    steps[1].args.x = steps[0].args.y = middle;
    struct lathe_sequence *sequence;
    assert_ok(lathe_sequence_create(tested.device, steps, COUNT_OF(steps), &sequence));
    assert_ok(lathe_sequence_run(tested.stream, sequence));
    assert_values(read_floats(input, sizeof filter_x), (float[]){15, 24, 28, 16}, 4);
    assert_ok(lathe_sequence_run(tested.stream, sequence));
    assert_values(read_floats(input, sizeof filter_x), (float[]){184, 224, 176, 64}, 4);
    lathe_sequence_destroy(sequence);

    steps[1].args.y = NULL;
    assert_refused(lathe_sequence_create(tested.device, steps, COUNT_OF(steps), &sequence), "step 1: y");
}

TEST(one_plan_gives_the_same_bits_each_time) {
    static const char text[] = "matmul m=9 n=3 k=3000";
    const struct lathe_problem problem = parsed(text);
    const struct lathe_shape shape = shape_of(text);
    void *x = test_memory(shape.x_bytes), *w = test_memory(shape.w_bytes);
    assert_ok(lathe_fill_random(&problem, LATHE_TENSOR_X, 1, x, shape.x_bytes));
    assert_ok(lathe_fill_random(&problem, LATHE_TENSOR_W, 1, w, shape.w_bytes));
    const struct lathe_plan *plan = test_plan(text, NULL);
    const struct lathe_args args = args_for(plan, x, test_weights(plan, w, shape.w_bytes));
    const float *first = run_and_read(plan, &args);
    for (int run = 0; run < 10; run++) assert_memory_equal(run_and_read(plan, &args), first, shape.y_bytes);
}

TEST(options_restrict_the_plan) {
    static const char text[] = "conv c=8 k=8 in=12x12 kernel=3";
    struct lathe_plan_options options = lathe_plan_defaults();
    options.scratch_limit = 1 << 20;
    const struct lathe_plan_info *first = lathe_plan_describe(test_plan(text, &options));
    assert_true(first->scratch_bytes <= options.scratch_limit);

    options.effort = LATHE_MEASURE;
    options.solver = first->solver;
    options.config = first->config;
    const struct lathe_plan_info *again = lathe_plan_describe(test_plan(text, &options));
    assert_string_equal(again->solver, first->solver);
    assert_string_equal(again->config, first->config);

    struct lathe_plan *plan;
    const struct lathe_problem problem = parsed(text);
    options.config = "tile=0";
    assert_fails(lathe_plan_create(tested.device, &problem, &options, &plan), LATHE_UNSUPPORTED, "config");
    options.solver = "guess";
    assert_refused(lathe_plan_create(tested.device, &problem, &options, &plan), "solver=guess");
    assert_refused(lathe_plan_create(tested.device, &problem, &(struct lathe_plan_options){0}, &plan), "candidates=0");
}

TEST(bad_weights_are_refused_by_name) {
    const struct lathe_plan *plan = test_plan("matmul m=2 n=1 k=9", NULL);
    const void *w = test_memory(256);
    const struct lathe_bytes none = {0};
    struct lathe_weights *weights;
    assert_refused(lathe_weights_pack(plan, (struct lathe_bytes){w, 71}, none, &weights), "w has 71 bytes");
    assert_refused(lathe_weights_pack(plan, (struct lathe_bytes){w, 73}, none, &weights), "w has 73 bytes");
    assert_refused(lathe_weights_pack(plan, (struct lathe_bytes){NULL, 72}, none, &weights), "w is NULL");
    assert_refused(lathe_weights_pack(plan, (struct lathe_bytes){w, 72}, (struct lathe_bytes){w, 8}, &weights),
                   "bias has 8 bytes");

    float y[2];
    struct lathe_problem problem = parsed("matmul m=2 n=1 k=64 w=q4_0");
    const struct lathe_host_args without_scales = {.x = {w, 256}, .w = {w, 64}, .y = y, .y_size = sizeof y};
    assert_refused(lathe_compute(tested.device, &problem, &without_scales), "w has 64 bytes");

    struct lathe_plan *other;
    problem.k = 48;
    assert_refused(lathe_plan_create(tested.device, &problem, NULL, &other), "k=48");
}

TEST(bad_buffers_are_refused_by_name) {
    const struct ready filter = ready_filter(FILTER);
    struct lathe_buffer *misaligned;
    assert_ok(lathe_buffer_view(test_buffer(NULL, 32), 2, 16, &misaligned));
    const struct lathe_weights *foreign = test_weights(test_plan("conv c=1 k=1 in=4 kernel=1", NULL), filter_w, 4);

    struct lathe_args bad[] = {filter.args, filter.args, filter.args, filter.args, filter.args, filter.args};
    bad[0].x = NULL;
    bad[1].y = test_buffer(NULL, 12);
    bad[2].x = filter.args.y;
    bad[3].x = misaligned;
    bad[4].residual = filter.args.x;
    bad[5].weights = foreign;
    static const char *const words[] = {"x is NULL",        "y has 12 bytes", "y overlaps x",
                                        "x does not start", "residual=0",     "another plan"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_refused(lathe_run(tested.stream, filter.plan, &bad[i]), words[i]);
    lathe_buffer_destroy(misaligned);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_are_listed_with_the_cpu_first),
        cmocka_unit_test(buffers_and_views_share_bytes),
        cmocka_unit_test(only_the_cpu_borrows_host_memory),
        cmocka_unit_test(one_call_does_it_all),
        cmocka_unit_test(weights_serve_other_input_sizes),
        cmocka_unit_test(the_residual_may_be_y_itself),
        cmocka_unit_test(a_map_may_write_over_x_unless_it_rearranges),
        cmocka_unit_test(unpacked_weights_are_read_by_each_run),
        cmocka_unit_test(a_sequence_keeps_its_order_and_replays),
        cmocka_unit_test(one_plan_gives_the_same_bits_each_time),
        cmocka_unit_test(options_restrict_the_plan),
        cmocka_unit_test(bad_weights_are_refused_by_name),
        cmocka_unit_test(bad_buffers_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
