/* Inputs at which f16 sums, f16 operands or f16 block sums give infinity or zero. Every solver must get them right. */
#include "base/arith.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* What `fast` allows on random data: rounding x to 11 bits costs half of it. */
static const double fast_error = 1e-3;

static void assert_every_solver_gives(const struct lathe_survey *survey, const char *text, const float *x,
                                      const void *w, const float *expected, double relative_error) {
    const struct lathe_shape shape = shape_of(text);
    for (size_t t = 0; lathe_survey_trial(survey, t); t++) {
        const struct lathe_plan *plan = lathe_survey_plan(survey, t);
        if (!plan) continue;
        const struct lathe_args args = args_for(plan, x, test_weights(plan, w, shape.w_bytes));
        const float *y = run_and_read(plan, &args);
        for (size_t i = 0; i < shape.y_bytes / sizeof *y; i++)
            if (isinf(expected[i]) ? isfinite(y[i]) : !(fabsf(y[i] - expected[i]) <= relative_error * expected[i]))
                fail_msg("'%s' by %s: y[%zu] is %.9g, not %.9g", text, lathe_plan_describe(plan)->solver, i, y[i],
                         expected[i]);
    }
}

TEST(sums_of_4608_equal_terms) {
    enum { INSIDE = 12 }; /* the middle of a 5x5 image */
    static const char *const texts[] = {
        "conv c=512 k=16 in=5x5 kernel=3 pad=1",
        "conv_transpose c=512 k=16 in=5x5 kernel=3 pad=1",
        "conv c=4608 k=16 in=5x5 kernel=1",
        "matmul m=16 n=25 k=4608",
        "matmul m=16 n=1 k=4608",
    };
    static const struct {
        float x, w, sum;
        double relative_error;
    } cases[] = {{16, 1, 73728, 2e-5},
                 {1e-8F, 1, 4608 * 1e-8F, fast_error},
                 {131000, 1, 603648000.0F, fast_error},
                 {0x1p-50F, 0x1p-60F, 4608 * 0x1p-110F, fast_error}}; /* the product of two scales would be subnormal */

    for (size_t t = 0; t < COUNT_OF(texts); t++) {
        const struct lathe_problem problem = parsed(texts[t]);
        const struct lathe_shape shape = shape_of(texts[t]);
        const struct lathe_survey *survey = verified_survey(&problem, 1);
        for (size_t c = 0; c < COUNT_OF(cases); c++) {
            float *w = floats_of(shape.w_bytes / sizeof *w, cases[c].w);
            float *x = floats_of(shape.x_bytes / sizeof *x, cases[c].x);
            const float *y = reference_answer(&problem, &(struct inputs){x, w}, shape.y_bytes / sizeof *y);
            assert_true(y[INSIDE] == cases[c].sum);
            assert_every_solver_gives(survey, texts[t], x, w, y, cases[c].relative_error);
        }
    }
}

/* A matrix of ones, as runs of equal bytes that repeat. 00 3c is 1 in f16. */
struct ones {
    const char *type;
    struct {
        int count;
        uint8_t byte;
    } runs[9];
};

static uint8_t *bytes_of(const struct ones *ones, size_t size) {
    uint8_t *bytes = test_memory(size);
    for (size_t at = 0, run = 0; at < size; run = ones->runs[run + 1].count ? run + 1 : 0) {
        memset(bytes + at, ones->runs[run].byte, ones->runs[run].count);
        at += ones->runs[run].count;
    }
    return bytes;
}

enum { ROWS = 16, DEPTH_OF_SUM = 256, BLOCK = 32 };

static void check_block_of_2100(const char *type, const void *w) {
    static const size_t widths[] = {1, 3, 24};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const size_t n = widths[i];
        char text[64];
        (void)snprintf(text, sizeof text, "matmul m=%d n=%zu k=%d w=%s", ROWS, n, DEPTH_OF_SUM, type);
        float *x = floats_of(n * DEPTH_OF_SUM, 0);
        for (size_t at = 0; at < n * DEPTH_OF_SUM; at++)
            if (at % DEPTH_OF_SUM / BLOCK == 1) x[at] = 2100;
        const struct lathe_problem problem = parsed(text);
        assert_every_solver_gives(verified_survey(&problem, 1), text, x, w, floats_of(n * ROWS, 67200), fast_error);
    }
}

TEST(a_block_of_2100s_in_gguf_formats) {
    static const struct ones formats[] = {
        {"q4_0", {{1, 0}, {1, 0x3c}, {16, 0x99}}},            /* 9 - 8 */
        {"q5_0", {{1, 0}, {1, 0x3c}, {4, 0xff}, {16, 0x11}}}, /* 17 - 16 */
        {"q8_0", {{1, 0}, {1, 0x3c}, {32, 1}}},
        {"q4_K", {{1, 0}, {1, 0x3c}, {1, 0}, {1, 0x3c}, {4, 1}, {4, 2}, {4, 0x21}, {128, 0x33}}}, /* 3 - 2 */
        {"q6_K", {{128, 0x11}, {64, 0xaa}, {16, 1}, {1, 0}, {1, 0x3c}}},                          /* 33 - 32 */
    };
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        char text[64];
        (void)snprintf(text, sizeof text, "matmul m=%d n=1 k=%d w=%s", ROWS, DEPTH_OF_SUM, formats[f].type);
        check_block_of_2100(formats[f].type, bytes_of(&formats[f], shape_of(text).w_bytes));
    }
}

TEST(a_block_of_2100s_in_int4) {
    enum { NIBBLE_BYTES = ROWS * DEPTH_OF_SUM / 2, SCALES = ROWS * DEPTH_OF_SUM / BLOCK };
    float *w = floats_of(NIBBLE_BYTES / sizeof *w + SCALES, 1);
    memset(w, 0x99, NIBBLE_BYTES);
    check_block_of_2100("int4", w);
    check_block_of_2100("int4 nibbles=m", w);
}

TEST(a_huge_scale_counts_only_if_it_is_infinite_or_its_codes_are_not_zero) {
    enum { TOKENS = 3 };
    static const char text[] = "matmul m=16 n=3 k=256 w=q8_0";
    /* Every other block is ones at a scale of 2^-10. Between them are zeros at 65,504, or ones at infinity. */
    static const struct ones zeros = {"q8_0", {{1, 0xff}, {1, 0x7b}, {32, 0}, {1, 0}, {1, 0x14}, {32, 1}}},
                             infinities = {"q8_0", {{1, 0}, {1, 0x7c}, {32, 1}, {1, 0}, {1, 0x14}, {32, 1}}};
    const struct lathe_problem problem = parsed(text);
    const struct lathe_survey *survey = verified_survey(&problem, 1);
    const size_t size = shape_of(text).w_bytes, outputs = (size_t)TOKENS * ROWS;
    const float *x = floats_of((size_t)TOKENS * DEPTH_OF_SUM, 1);
    assert_every_solver_gives(survey, text, x, bytes_of(&zeros, size), floats_of(outputs, 0.125F), fast_error);
    assert_every_solver_gives(survey, text, x, bytes_of(&infinities, size), floats_of(outputs, INFINITY), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_of_4608_equal_terms),
        cmocka_unit_test(a_block_of_2100s_in_gguf_formats),
        cmocka_unit_test(a_block_of_2100s_in_int4),
        cmocka_unit_test(a_huge_scale_counts_only_if_it_is_infinite_or_its_codes_are_not_zero),
    };
    return cmocka_run_group_tests(tests, set_up_device, tear_down_device);
}
