/* Any text is refused with a message, or is a problem whose canonical text reads back as itself. */
#include "problem/problem.h"
#include "fuzz.h"
#include "problem/form.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_of(data, size), *overrides = text;
    strsep(&overrides, "|");
    struct lathe_problem problem, canonical;
    const lathe_status status = lathe_problem_parse_with(text, overrides, &problem);
    free(text);
    if (status.code) {
        INSIST(status.code == LATHE_BAD_ARGUMENT && *status.message);
        return 0;
    }
    struct lathe_shape shape;
    INSIST(!lathe_problem_shape(&problem, &shape).code && shape.x_bytes && shape.y_bytes);
    INSIST(shape.w_bytes || op_is_map(problem.op));
    INSIST(!lt_problem_canonical(&problem, &canonical).code && lt_form(&canonical).positions > 0);
    char first[LATHE_PROBLEM_TEXT_SIZE], second[LATHE_PROBLEM_TEXT_SIZE];
    INSIST(!lathe_problem_print(&problem, first).code && !lathe_problem_parse(first, &problem).code);
    INSIST(!lathe_problem_print(&problem, second).code && !strcmp(first, second));
    return 0;
}
