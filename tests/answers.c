/* Reads x, w and any bias of an f32 problem from standard input. Writes y to standard output as the reference gives it,
 * and then as each solver of the device under test does. usage: answers PROBLEM */
#include "fatal.h"
#include "support.h"

#include <stdio.h>

static void *read_tensor(size_t size) {
    if (!size) return NULL;
    void *tensor = test_memory(size);
    if (fread(tensor, size, 1, stdin) != 1) errx(EXIT_BAD_INPUT, "expected %zu more bytes", size);
    return tensor;
}

static void write_tensor(const float *y, size_t size) {
    if (fwrite(y, size, 1, stdout) != 1) err(EXIT_FAILURE, "standard output");
}

int main(int argc, char **argv) {
    if (argc != 2) errx(EXIT_BAD_INPUT, "usage: answers PROBLEM");
    set_up_device(NULL);
    const struct lathe_problem problem = parsed(argv[1]);
    const struct lathe_shape shape = shape_of(argv[1]);
    struct inputs inputs = {read_tensor(shape.x_bytes)};
    inputs.w = read_tensor(shape.w_bytes);
    inputs.bias = read_tensor(shape.bias_bytes);
    write_tensor(reference_answer(&problem, &inputs, shape.y_bytes / sizeof(float)), shape.y_bytes);

    const struct lathe_survey *survey = verified_survey(&problem, 1);
    for (size_t t = 0; lathe_survey_trial(survey, t); t++) {
        const struct lathe_plan *plan = lathe_survey_plan(survey, t);
        if (!plan) continue;
        struct lathe_weights *weights;
        must(lathe_weights_pack(plan, (struct lathe_bytes){inputs.w, shape.w_bytes},
                                (struct lathe_bytes){inputs.bias, shape.bias_bytes}, &weights));
        const struct lathe_args args = args_for(plan, inputs.x, weights);
        write_tensor(run_and_read(plan, &args), shape.y_bytes);
        lathe_weights_destroy(weights);
    }
    return tear_down_device(NULL);
}
