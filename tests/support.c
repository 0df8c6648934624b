#include "support.h"

#include "fatal.h"
#include "plan/solver.h"

#include <dlfcn.h>
#include <string.h>

struct tested tested;

static struct possession {
    void *memory;
    struct lathe_buffer *buffer;
    struct lathe_plan *plan;
    struct lathe_weights *weights;
    struct lathe_survey *survey;
    struct possession *earlier;
} * latest;

static struct possession *new_possession(void) {
    struct possession *possession = zeroed(1, sizeof *possession);
    possession->earlier = latest;
    return latest = possession;
}

void check_status(lathe_status status, enum lathe_code code, const char *words, const char *file, int line) {
    if (status.code == code && strstr(status.message, words)) return;
    print_error("expected code %d with \"%s\", but got %d with \"%s\"\n", code, words, status.code, status.message);
    _fail(file, line);
}

static uint32_t feature_named(const char *name) {
    for (uint32_t feature = 1; lathe_feature_name(feature); feature <<= 1)
        if (!strcmp(name, lathe_feature_name(feature))) return feature;
    errx(EXIT_BAD_INPUT, "LATHE_TEST_WITHOUT=%s: there is no such feature", name);
}

int set_up_device(void **state) {
    (void)state;
    const char *without = getenv("LATHE_TEST_WITHOUT");
    const struct lathe_device_options options = {.without = without ? feature_named(without) : 0};
    must(lathe_device_open(getenv("LATHE_TEST_DEVICE"), &options, &tested.device));
    must(lathe_stream_create(tested.device, &tested.stream));
    /* The loader passes over a layer that it cannot load, and then there would be no message to fail on. */
    if (getenv("VK_INSTANCE_LAYERS") && !dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD))
        errx(EXIT_FAILURE, "the validation layer was not loaded");
    return 0;
}

int tear_down_device(void **state) {
    (void)state;
    lathe_stream_destroy(tested.stream);
    while (latest) {
        struct possession *possession = latest;
        latest = possession->earlier;
        free(possession->memory);
        lathe_buffer_destroy(possession->buffer);
        lathe_plan_destroy(possession->plan);
        lathe_weights_destroy(possession->weights);
        lathe_survey_destroy(possession->survey);
        free(possession);
    }
    lathe_device_close(tested.device);
    return 0;
}

void *test_memory(size_t size) { return new_possession()->memory = zeroed(size, 1); }

float *floats_of(size_t count, float value) {
    float *values = test_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = value;
    return values;
}

struct lathe_buffer *test_buffer(const void *contents, size_t size) {
    struct lathe_buffer **buffer = &new_possession()->buffer;
    assert_ok(lathe_buffer_create(tested.device, size, buffer));
    if (contents) assert_ok(lathe_buffer_write(tested.stream, *buffer, 0, contents, size));
    return *buffer;
}

struct lathe_plan *test_plan(const char *text, const struct lathe_plan_options *options) {
    const struct lathe_problem problem = parsed(text);
    struct lathe_plan **plan = &new_possession()->plan;
    assert_ok(lathe_plan_create(tested.device, &problem, options, plan));
    return *plan;
}

struct lathe_weights *test_weights(const struct lathe_plan *plan, const void *w, size_t size) {
    struct lathe_weights **weights = &new_possession()->weights;
    assert_ok(lathe_weights_pack(plan, (struct lathe_bytes){w, size}, (struct lathe_bytes){0}, weights));
    return *weights;
}

float *read_floats(const struct lathe_buffer *buffer, size_t size) {
    float *values = test_memory(size);
    assert_ok(lathe_buffer_read(tested.stream, buffer, 0, values, size));
    return values;
}

struct lathe_problem parsed(const char *text) {
    struct lathe_problem problem;
    assert_ok(lathe_problem_parse(text, &problem));
    return problem;
}

struct lathe_shape shape_of(const char *text) {
    const struct lathe_problem problem = parsed(text);
    struct lathe_shape shape;
    assert_ok(lathe_problem_shape(&problem, &shape));
    return shape;
}

struct lathe_args args_for(const struct lathe_plan *plan, const void *x, const struct lathe_weights *weights) {
    return (struct lathe_args){.x = test_buffer(x, plan->task.shape.x_bytes),
                               .y = test_buffer(NULL, plan->task.shape.y_bytes),
                               .weights = weights,
                               .scratch = test_buffer(NULL, plan->info.scratch_bytes)};
}

float *run_and_read(const struct lathe_plan *plan, const struct lathe_args *args) {
    assert_ok(lathe_run(tested.stream, plan, args));
    return read_floats(args->y, plan->task.shape.y_bytes);
}

struct lathe_survey *verified_survey(const struct lathe_problem *problem, uint32_t candidates) {
    struct lathe_survey_options options = lathe_survey_defaults();
    options.timed = false;
    options.plan.candidates = candidates;
    char text[LATHE_PROBLEM_TEXT_SIZE];
    assert_ok(lathe_problem_print(problem, text));
    struct lathe_survey **survey = &new_possession()->survey;
    const lathe_status status = lathe_survey_create(tested.device, problem, &options, survey);
    if (status.code != LATHE_OK) fail_msg("'%s': %s", text, status.message);

    bool chosen = false;
    const struct lathe_trial *trial;
    for (size_t i = 0; (trial = lathe_survey_trial(*survey, i)); i++) {
        chosen |= trial->chosen;
        if (trial->verdict == LATHE_VERDICT_WRONG)
            fail_msg("--solver %s --config '%s' '%s': %s", trial->plan.solver, trial->plan.config, text, trial->note);
    }
    if (!chosen) fail_msg("'%s': no solver runs it", text);
    return *survey;
}

float *reference_answer(const struct lathe_problem *problem, const struct inputs *inputs, size_t count) {
    struct lathe_problem canonical;
    assert_ok(lt_problem_canonical(problem, &canonical));
    const struct reference reference = lt_reference(&canonical);
    float *y = floats_of(count, 0);
    for (size_t i = 0; i < count; i++) {
        const struct spot spot = lt_reference_spot(&reference, (int64_t)i);
        y[i] = (float)lt_reference_sum(&reference, inputs, &spot).value;
    }
    return y;
}
