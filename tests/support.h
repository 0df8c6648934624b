/* What the tests share. A helper that meets a failure fails the test that called it. */
#ifndef LATHE_TESTS_SUPPORT_H
#define LATHE_TESTS_SUPPORT_H

#include "reference/reference.h"

#include <lathe/measure.h>

/* cmocka.h needs these before it. */
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A test that has no use for cmocka's state. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) check_status(call, LATHE_OK, "", __FILE__, __LINE__)
#define assert_refused(call, words) check_status(call, LATHE_BAD_ARGUMENT, words, __FILE__, __LINE__)
#define assert_fails(call, code, words) check_status(call, code, words, __FILE__, __LINE__)
void check_status(lathe_status status, enum lathe_code code, const char *words, const char *file, int line);

/* The device under test, with a stream, between set_up_device and tear_down_device. The environment chooses it:
 * LATHE_TEST_DEVICE (cpu by default) without the feature LATHE_TEST_WITHOUT. */
extern struct tested {
    struct lathe_device *device;
    struct lathe_stream *stream;
} tested;
int set_up_device(void **state);
int tear_down_device(void **state);

/* These last until tear_down_device. `contents` may be NULL. */
void *test_memory(size_t size);
float *floats_of(size_t count, float value);
struct lathe_buffer *test_buffer(const void *contents, size_t size);
struct lathe_plan *test_plan(const char *text, const struct lathe_plan_options *options);
struct lathe_weights *test_weights(const struct lathe_plan *plan, const void *w, size_t size);
float *read_floats(const struct lathe_buffer *buffer, size_t size);

struct lathe_problem parsed(const char *text);
struct lathe_shape shape_of(const char *text);

/* The arguments of a plan that has neither bias nor residual, with a new y and new scratch. */
struct lathe_args args_for(const struct lathe_plan *plan, const void *x, const struct lathe_weights *weights);
float *run_and_read(const struct lathe_plan *plan, const struct lathe_args *args);

/* The first `count` sums of y, with no activation. */
float *reference_answer(const struct lathe_problem *problem, const struct inputs *inputs, size_t count);

/* Verifies the most promising configurations of every solver, and fails if one is wrong or none is right. */
struct lathe_survey *verified_survey(const struct lathe_problem *problem, uint32_t candidates);

#endif
