/* The problem text: parsing, printing, shapes and refusals. */
#include "base/arith.h"
#include "random_problem.h"
#include "support.h"

static void assert_prints_as(const struct lathe_problem *problem, const char *expected) {
    char text[LATHE_PROBLEM_TEXT_SIZE];
    assert_ok(lathe_problem_print(problem, text));
    assert_string_equal(text, expected);
}

TEST(equal_problems_have_one_text) {
    static const char *const spellings[][2] = {
        {"conv kernel=3x3 in=8x9 k=5 c=4 pad=1x1 pad_end=1 n=1 bias=0", "conv c=4 k=5 in=8x9 kernel=3 pad=1"},
        {"  CONV\tC=4 K=5 IN=8X8 Kernel=3x1 W=F16\r\n", "conv c=4 k=5 in=8x8 kernel=3x1 w=f16"},
        {"conv c=1 k=1 in=9 kernel=3 pad=2 pad_end=0", "conv c=1 k=1 in=9 kernel=3 pad=2 pad_end=0"},
        {"conv c=1 k=1 in=9 kernel=3 act=relu slope=0.5", "conv c=1 k=1 in=9 kernel=3 act=relu"},
        {"matmul k=256 n=1 m=8 w=Q4_k nibbles=m batch=1", "matmul m=8 n=1 k=256 w=q4_K"},
        {"matmul m=2 n=3 k=4 act=leaky_relu slope=0.200", "matmul m=2 n=3 k=4 act=leaky_relu slope=0.2"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const struct lathe_problem problem = parsed(spellings[i][0]);
        assert_prints_as(&problem, spellings[i][1]);
    }
}

TEST(each_key_sets_its_field) {
    const struct lathe_problem p = parsed("conv_transpose n=2 c=6 k=9 groups=3 in=10x11 kernel=4x5 stride=6x7 pad=1x2 "
                                          "pad_end=3x4 dilation=8x9 output_pad=5x0 bias=1 act=silu x=f16 y=bf16 "
                                          "layout=channels_last precision=exact");
    const int64_t found[] = {p.batch,      p.in_channels, p.out_channels, p.groups,    p.rank,
                             p.in[0],      p.in[1],       p.kernel[1],    p.stride[0], p.pad[1],
                             p.pad_end[0], p.dilation[1], p.output_pad[0]};
    const int64_t expected[] = {2, 6, 9, 3, 2, 10, 11, 5, 6, 2, 3, 9, 5};
    assert_memory_equal(found, expected, sizeof expected);
    assert_true(p.op == LATHE_CONV_TRANSPOSE && p.bias && !p.residual && p.activation == LATHE_SILU);
    assert_true(p.x_type == LATHE_F16 && p.w_type == LATHE_F32 && p.y_type == LATHE_BF16);
    assert_true(p.layout == LATHE_CHANNELS_LAST && p.precision == LATHE_EXACT);
}

TEST(random_problems_survive_a_round_trip) {
    for (enum random_family family = 0; family < RANDOM_ANY; family++) {
        struct suite suite = suite_random(1000, 1, family, NULL);
        for (const struct suite_case *item = suite.cases; item < suite.cases + suite.size; item++) {
            const struct lathe_problem again = parsed(item->text);
            assert_prints_as(&again, item->text);
        }
        suite_free(&suite);
    }
}

TEST(overrides_replace_keys) {
    struct lathe_problem problem;
    assert_ok(lathe_problem_parse_with("conv c=4 k=5 in=8x8 kernel=3 w=bf16", "w=f16 pad=1", &problem));
    assert_prints_as(&problem, "conv c=4 k=5 in=8x8 kernel=3 pad=1 w=f16");
    assert_refused(lathe_problem_parse_with("conv c=4 k=5 in=8 kernel=3", "w=q4_0", &problem), "w=q4_0");
}

TEST(shapes_are_pytorchs) {
    static const struct {
        const char *text, *family;
        int64_t out[LATHE_MAX_RANK + 2];
    } cases[] = {
        {"conv c=3 k=64 in=224x200 kernel=7 stride=2 pad=3", "conv2d", {1, 64, 112, 100}},
        {"conv n=2 c=3 k=4 in=10 kernel=3 dilation=2 pad=1 pad_end=0", "conv1d", {2, 4, 7}},
        {"conv c=2 k=4 in=5x6x7 kernel=3x1x2 layout=channels_last", "conv3d", {1, 3, 6, 6, 4}},
        {"conv c=8 k=16 groups=8 in=9x9 kernel=3 stride=2", "depthwise", {1, 16, 4, 4}},
        {"conv c=8 k=16 in=9x9 kernel=1", "pointwise", {1, 16, 9, 9}},
        {"conv_transpose c=4 k=2 in=10 kernel=4 stride=3 pad=1 output_pad=2 dilation=2", "transposed", {1, 2, 34}},
        {"matmul m=5 n=70 k=3 batch=2", "matmul", {2, 70, 5}},
        {"matmul m=5 n=1 k=3", "matvec", {1, 5}},
        {"upscale n=2 c=3 in=4x5 factor=2x3", "map", {2, 3, 8, 15}},
        {"group_norm c=6 groups=2 in=7", "norm", {1, 6, 7}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct lathe_shape shape = shape_of(cases[i].text);
        assert_string_equal(shape.family, cases[i].family);
        assert_memory_equal(shape.out, cases[i].out, sizeof shape.out);
    }
}

TEST(sizes_follow_the_types) {
    const struct lathe_shape shape = shape_of("conv n=2 c=6 k=4 groups=2 in=10 kernel=3 bias=1 x=f16 w=bf16");
    assert_int_equal(shape.x_bytes, 2 * 6 * 10 * 2);
    assert_int_equal(shape.w_bytes, 4 * 3 * 3 * 2);
    assert_int_equal(shape.bias_bytes, 4 * 4);
    assert_int_equal(shape.y_bytes, 2 * 4 * 8 * 4);
    assert_int_equal(shape.flops, 2 * (2 * 4 * 8) * (3 * 3));
    assert_int_equal(shape_of("matmul m=8 n=1 k=256 w=q4_0").w_bytes, 8 * 8 * 18);
    assert_int_equal(shape_of("matmul m=8 n=1 k=256 w=q6_K").w_bytes, 8 * 210);
    assert_int_equal(shape_of("matmul m=8 n=1 k=256 w=int4").w_bytes, 8 * 256 / 2 + 8 * 8 * 4);
}

TEST(a_bad_text_is_refused_by_key_and_value) {
    static const char *const cases[][2] = {
        {"conv c=0 k=4 in=8 kernel=3", "c=0"},
        {"conv c=4 k=-4 in=8 kernel=3", "k=-4"},
        {"conv c=4 k=4 in=8x0 kernel=1", "in=8x0"},
        {"conv c=4 k=4 in=8 kernel=3 stride=0", "stride=0"},
        {"conv c=4 k=4 in=8 kernel=3 pad=-1", "pad=-1"},
        {"conv c=4 k=6 groups=3 in=8 kernel=3", "groups=3 does not divide c=4"},
        {"conv c=6 k=4 groups=3 in=8 kernel=3", "groups=3 does not divide k=4"},
        {"conv c=4 k=4 in=8 kernel=5 dilation=3 pad=2", "kernel=5 with dilation=3"},
        {"conv c=99999999999999999999 k=4 in=8 kernel=3", "c=99999999999999999999"},
        {"conv c=2147483647 k=1 in=2147483647x2147483647x2147483647 kernel=1", "c=2147483647"},
        {"conv_transpose c=1 k=1 in=2147483647 kernel=2 stride=2147483647", "stride=2147483647"},
        {"matmul m=2147483647 n=2147483647 k=2147483647 batch=2147483647", "m=2147483647"},
        {"conv c=4 k=4 in=8 kernel=3 colour=red", "colour=red"},
        {"conv c=4 k=4 in=8 kernel=3 output_pad=1", "output_pad=1"},
        {"conv c=4 k=4 in=8 kernel=3 c=5", "c=5"},
        {"conv c=4 k=4 in=8 kernel=3.5", "kernel=3.5"},
        {"conv c=4 k=4 in=8x8 kernel=3x3x3", "kernel=3x3x3"},
        {"conv c=4 k=4 in=2x2x2x2 kernel=1", "in=2x2x2x2"},
        {"conv c=4 k=4 in=8", "kernel="},
        {"conv c=4 k=4 in=8 kernel=3 bias=yes", "bias=yes"},
        {"conv c=4 k=4 in=8 kernel=3 act=swish", "act=swish"},
        {"conv c=4 k=4 in=8 kernel=3 act=leaky_relu slope=nan", "slope=nan"},
        {"conv c=4 k=4 in=3 kernel=3 pad=3 pad_mode=reflect", "pad=3"},
        {"conv_transpose c=4 k=4 in=8 kernel=3 pad_mode=circular", "pad_mode=circular"},
        {"conv_transpose c=4 k=4 in=8 kernel=3 stride=2 output_pad=2", "output_pad=2"},
        {"conv_transpose c=4 k=4 in=2 kernel=3 pad=2", "pad=2"},
        {"matmul m=8 n=1 k=48 w=q4_0", "k=48"},
        {"matmul m=8 n=1 k=288 w=q4_K", "k=288"},
        {"matmul m=12 n=1 k=32 w=int4 nibbles=m", "m=12"},
        {"group_norm c=6 groups=4 in=8", "groups=4 does not divide c=6"},
        {"group_norm c=6 in=8 eps=-1", "eps=-1"},
        {"softmax in=8 scale=0", "scale=0"},
        {"softmax in=8 residual=1", "residual=1"},
        {"upscale in=2147483647 factor=2", "factor=2"},
        {"copy in=2147483647 step=2147483647", "x has more than"},
        {"pool c=4", "pool"},
        {"", "operation"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct lathe_problem problem;
        assert_refused(lathe_problem_parse(cases[i][0], &problem), cases[i][1]);
    }
}

TEST(a_bad_struct_is_refused_too) {
    const struct lathe_problem good = parsed("conv c=4 k=4 in=8 kernel=3");
    struct lathe_problem bad[] = {good, good, good, good, lathe_problem_defaults(LATHE_MATMUL)};
    bad[0].rank = 4;
    bad[1].stride[0] = 0;
    bad[2].w_type = LATHE_Q4_0;
    bad[3].reserved[5] = 1;
    static const char *const words[] = {"rank=4", "stride=0", "w=", "reserved[5]", "m=0"};
    struct lathe_shape shape;
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_refused(lathe_problem_shape(&bad[i], &shape), words[i]);
    assert_refused(lathe_problem_shape(NULL, &shape), "problem");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_problems_have_one_text),
        cmocka_unit_test(each_key_sets_its_field),
        cmocka_unit_test(random_problems_survive_a_round_trip),
        cmocka_unit_test(overrides_replace_keys),
        cmocka_unit_test(shapes_are_pytorchs),
        cmocka_unit_test(sizes_follow_the_types),
        cmocka_unit_test(a_bad_text_is_refused_by_key_and_value),
        cmocka_unit_test(a_bad_struct_is_refused_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
