#include "pack/columns.h"

/* The caller's w is, byte for byte, that of a transposed convolution with a kernel of 1 and more filters. */
bool lt_column_product(const struct task *task, struct task *product) {
    const struct lathe_problem *given = &task->problem;
    struct lathe_problem problem = lathe_problem_defaults(LATHE_CONV_TRANSPOSE);
    problem.batch = given->batch;
    problem.groups = given->groups;
    problem.in_channels = given->in_channels;
    problem.out_channels = given->out_channels;
    for (int a = 0; a < given->rank; a++) problem.out_channels *= given->kernel[a];
    problem.rank = 1;
    problem.in[0] = form_pixels(&task->form);
    problem.kernel[0] = 1;
    problem.layout = given->layout;
    problem.x_type = given->x_type;
    problem.w_type = given->w_type;
    problem.precision = given->precision;
    *product = *task;
    if (lt_problem_canonical(&problem, &product->problem).code) return false;
    product->shape = lt_problem_shape(&product->problem);
    product->form = lt_form(&product->problem);
    return true;
}
