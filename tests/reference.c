/* The reference against sums worked out on paper. Inputs are often powers of ten, so that each digit shows a term. */
#include "reference/reference.h"
#include "base/arith.h"
#include "problem/problem.h"
#include "support.h"

#include <math.h>

struct example {
    const char *text;
    float x[12], w[12], bias[2], residual[4];
    double y[12];
};

static struct reference reference_of(const char *text) {
    const struct lathe_problem given = parsed(text);
    struct lathe_problem canonical;
    assert_ok(lt_problem_canonical(&given, &canonical));
    return lt_reference(&canonical);
}

static struct sum sum_at(struct example *example, int64_t index) {
    const struct reference reference = reference_of(example->text);
    const struct spot spot = lt_reference_spot(&reference, index);
    assert_int_equal(lt_reference_y_index(&reference, &spot), index);
    return lt_reference_sum(&reference, &(struct inputs){example->x, example->w, example->residual, example->bias},
                            &spot);
}

static void check(struct example *examples, size_t count) {
    for (struct example *example = examples; example < examples + count; example++) {
        const int64_t outputs = (int64_t)(shape_of(example->text).y_bytes / sizeof(float));
        for (int64_t i = 0; i < (int64_t)COUNT_OF(example->y); i++) {
            const double found = i < outputs ? sum_at(example, i).value : 0;
            if (found != example->y[i])
                fail_msg("%s: y[%d] is %g, not %g", example->text, (int)i, found, example->y[i]);
        }
    }
}

TEST(windows) {
    struct example examples[] = {
        {"conv c=1 k=1 in=4 kernel=2", {1, 2, 3, 4}, {10, 1}, .y = {12, 23, 34}},
        {"conv c=1 k=1 in=5 kernel=2 stride=2 pad=1 pad_end=0", {1, 2, 3, 4, 5}, {10, 1}, .y = {1, 23, 45}},
        {"conv c=1 k=1 in=5 kernel=2 dilation=3", {1, 2, 3, 4, 5}, {10, 1}, .y = {14, 25}},
        {"conv c=1 k=1 in=2x3 kernel=2", {1, 2, 3, 4, 5, 6}, {1000, 100, 10, 1}, .y = {1245, 2356}},
        {"conv c=1 k=1 in=2x2x2 kernel=2x1x2", {1, 2, 3, 4, 5, 6, 7, 8}, {1000, 100, 10, 1}, .y = {1256, 3478}},
    };
    check(examples, COUNT_OF(examples));
}

TEST(padding_modes) {
    struct example examples[] = {
        {"conv c=1 k=1 in=3 kernel=1 pad=2", {1, 2, 3}, {1}, .y = {0, 0, 1, 2, 3, 0, 0}},
        {"conv c=1 k=1 in=3 kernel=1 pad=2 pad_mode=reflect", {1, 2, 3}, {1}, .y = {3, 2, 1, 2, 3, 2, 1}},
        {"conv c=1 k=1 in=3 kernel=1 pad=2 pad_mode=replicate", {1, 2, 3}, {1}, .y = {1, 1, 1, 2, 3, 3, 3}},
        {"conv c=1 k=1 in=3 kernel=1 pad=2 pad_mode=circular", {1, 2, 3}, {1}, .y = {2, 3, 1, 2, 3, 1, 2}},
    };
    check(examples, COUNT_OF(examples));
}

TEST(channels_groups_and_layouts) {
    struct example examples[] = {
        {"conv c=2 k=2 in=2 kernel=1", {1, 2, 3, 4}, {10, 1, 1, 10}, .y = {13, 24, 31, 42}},
        {"conv c=2 k=2 in=2 kernel=1 layout=channels_last", {1, 3, 2, 4}, {10, 1, 1, 10}, .y = {13, 31, 24, 42}},
        {"conv c=2 k=1 in=2 kernel=2 layout=channels_last", {1, 3, 2, 4}, {1000, 100, 10, 1}, .y = {1234}},
        {"conv n=2 c=2 k=1 in=1 kernel=1", {1, 2, 3, 4}, {10, 1}, .y = {12, 34}},
        {"conv c=4 k=2 groups=2 in=1 kernel=1", {1, 2, 3, 4}, {10, 1, 100, 10}, .y = {12, 340}},
        {"conv c=2 k=4 groups=2 in=1 kernel=1", {2, 3}, {1, 10, 100, 1000}, .y = {2, 20, 300, 3000}},
    };
    check(examples, COUNT_OF(examples));
}

TEST(transposed) {
    struct example examples[] = {
        {"conv_transpose c=1 k=1 in=2 kernel=3 stride=2", {1, 2}, {1, 10, 100}, .y = {1, 10, 102, 20, 200}},
        {"conv_transpose c=1 k=1 in=2 kernel=3 stride=2 pad=1", {1, 2}, {1, 10, 100}, .y = {10, 102, 20}},
        {"conv_transpose c=1 k=1 in=2 kernel=3 stride=2 pad=1 output_pad=1",
         {1, 2},
         {1, 10, 100},
         .y = {10, 102, 20, 200}},
        {"conv_transpose c=1 k=1 in=2 kernel=2 stride=3 dilation=2", {1, 2}, {1, 10}, .y = {1, 0, 10, 2, 0, 20}},
        {"conv_transpose c=2 k=2 in=1 kernel=1", {1, 2}, {1, 10, 100, 1000}, .y = {201, 2010}},
        {"conv_transpose c=4 k=4 groups=2 in=1 kernel=1",
         {1, 2, 3, 4},
         {10, 1, 1, 10, 10, 1, 1, 10},
         .y = {12, 21, 34, 43}},
    };
    check(examples, COUNT_OF(examples));
}

TEST(matmuls_and_tails) {
    struct example examples[] = {
        {"matmul m=3 n=2 k=2", {1, 2, 3, 4}, {10, 1, 1, 10, 100, 0}, .y = {12, 21, 100, 34, 43, 300}},
        {"matmul m=1 n=1 k=2 batch=2 bias=1", {1, 2, 3, 4}, {10, 1, 1, 10}, {500}, .y = {512, 543}},
        {"conv c=1 k=2 in=2 kernel=1 bias=1 residual=1",
         {1, 2},
         {1, 2},
         {10, 20},
         {100, 200, 300, 400},
         .y = {111, 212, 322, 424}},
    };
    check(examples, COUNT_OF(examples));
}

TEST(maps) {
    struct example examples[] = {
        {"elementwise c=2 in=2 scale=2 gain=channel bias=1", {1, 2, 3, 4}, {10, 100}, {1, 2}, .y = {21, 41, 602, 802}},
        {"elementwise in=3 gain=element residual=1", {1, 2, 3}, {1, 10, 100}, .residual = {4, 5, 6}, .y = {5, 25, 306}},
        {"copy in=3x2 step=1x3", {1, 2, 3, 4, 5, 6}, .y = {1, 4, 2, 5, 3, 6}},
        {"copy c=2 in=3 c_step=2 step=0", {1, 2, 3}, .y = {1, 1, 1, 3, 3, 3}},
        {"upscale in=2x2 factor=1x3", {1, 2, 3, 4}, .y = {1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4}},
        {"upscale n=2 in=1x2 factor=2x1", {1, 2, 3, 4}, .y = {1, 2, 1, 2, 3, 4, 3, 4}},
        {"group_norm c=2 groups=2 in=2 eps=0", {1, 3, 50, 10}, .y = {-1, 1, 1, -1}},
        {"group_norm n=2 c=2 in=1 eps=7 gain=channel", {0, 6, 9, 9}, {4, 40}, .y = {-3, 30, 0, 0}},
        {"softmax n=2 in=4", {7, 7, 7, 7, 9000, 1, 9000, -INFINITY}, .y = {0.25, 0.25, 0.25, 0.25, 0.5, 0, 0.5, 0}},
    };
    check(examples, COUNT_OF(examples));
    struct example scaled = {"softmax in=2 scale=0.5", {0, 2}};
    assert_true(fabs(sum_at(&scaled, 1).value - 0.731058579) < 1e-9);
}

TEST(activations) {
    static const struct {
        enum lathe_activation activation;
        double of_minus_two, of_one;
    } cases[] = {
        {LATHE_NO_ACTIVATION, -2, 1},
        {LATHE_RELU, 0, 1},
        {LATHE_LEAKY_RELU, -0.5, 1},
        {LATHE_SILU, -0.238405844, 0.731058579},
        {LATHE_GELU, -0.045500264, 0.841344746},
        {LATHE_TANH, -0.964027580, 0.761594156},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct lathe_problem problem = {.activation = cases[i].activation, .slope = 0.25F};
        assert_true(fabs(lt_reference_activate(&problem, -2) - cases[i].of_minus_two) < 1e-9);
        assert_true(fabs(lt_reference_activate(&problem, 1) - cases[i].of_one) < 1e-9);
    }
}

TEST(tolerances_are_the_contracts) {
    struct example example = {"conv c=2 k=1 in=1 kernel=1 bias=1", {4, -2}, {1, 3}, {1}};
    const struct sum sum = sum_at(&example, 0);
    assert_true(sum.value == -1 && sum.magnitude == 11 && sum.weights == 4 && sum.terms == 2);

    struct lathe_problem problem = parsed(example.text);
    const double largest_x = 4, ulp = 0x1p-23, exact = (2 + 8) * 0x1p-23 * 11;
    const double fast = exact + 0x1p-9 * 11 + 0x1p-16 * largest_x * 4;
    assert_true(fabs(lt_reference_tolerance(&problem, &sum, largest_x) - (1.13 * fast + ulp)) < 1e-15);
    problem.precision = LATHE_EXACT;
    assert_true(fabs(lt_reference_tolerance(&problem, &sum, largest_x) - (1.13 * exact + ulp)) < 1e-15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows),
        cmocka_unit_test(padding_modes),
        cmocka_unit_test(channels_groups_and_layouts),
        cmocka_unit_test(transposed),
        cmocka_unit_test(matmuls_and_tails),
        cmocka_unit_test(maps),
        cmocka_unit_test(activations),
        cmocka_unit_test(tolerances_are_the_contracts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
