/* Decodes quantised weights from standard input to f32 on standard output. usage: decode PROBLEM */
#include "base/quant.h"
#include "fatal.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2) errx(EXIT_BAD_INPUT, "usage: decode PROBLEM");
    struct lathe_problem problem;
    struct lathe_shape shape;
    must(lathe_problem_parse(argv[1], &problem));
    must(lathe_problem_shape(&problem, &shape));
    void *w = zeroed(shape.w_bytes, 1);
    if (fread(w, shape.w_bytes, 1, stdin) != 1 || getchar() != EOF)
        errx(EXIT_BAD_INPUT, "expected %zu bytes", shape.w_bytes);

    const struct quant_matrix matrix = quant_matrix_of(&problem, w);
    for (int64_t row = 0; row < problem.batch * problem.m; row++)
        for (int64_t block = 0; block < problem.k / QUANT_BLOCK; block++) {
            float values[QUANT_BLOCK];
            lt_quant_values(&matrix, row, block, values);
            if (fwrite(values, sizeof values, 1, stdout) != 1) err(EXIT_FAILURE, "standard output");
        }
    free(w);
    return EXIT_SUCCESS;
}
