/* The first half of col2im: a product that gives what each input pixel of a transposed convolution adds to each place
 * under the kernel. */
#ifndef LATHE_PACK_COLUMNS_H
#define LATHE_PACK_COLUMNS_H

#include "base/arith.h"
#include "plan/solver.h"

/* Returns false if the product would be too large to be a problem. */
bool lt_column_product(const struct task *task, struct task *product);

/* Its y starts the scratch, and its own scratch follows. */
static inline int64_t column_bytes(const struct task *product) { return round_up((int64_t)product->shape.y_bytes, 16); }

static inline struct operands column_operands(const struct task *product, const struct operands *of_task) {
    return (struct operands){
        .x = of_task->x, .w = of_task->w, .y = of_task->scratch, .scratch = of_task->scratch + column_bytes(product)};
}

#endif
