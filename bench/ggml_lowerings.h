/* The ways in which a user of ggml can compute a problem. */
#ifndef LATHE_BENCH_GGML_LOWERINGS_H
#define LATHE_BENCH_GGML_LOWERINGS_H

#include <ggml.h>
#include <lathe/lathe.h>

/* Weights are apart from the other tensors, since they may go into another kind of buffer. */
struct contexts {
    struct ggml_context *weights, *others;
};

struct lowering {
    const char *name;
    enum lathe_op op;
    /* Returns y, or NULL for a problem that it does not suit. */
    struct ggml_tensor *(*build)(struct contexts in, const struct lathe_problem *problem, enum ggml_type w_type);
};

/* Ends with a NULL name. */
extern const struct lowering lowerings[];

/* The first key of the problem that no lowering here heeds, or NULL. */
const char *unimplemented_key(const struct lathe_problem *problem);

/* A matmul of a given x. */
struct ggml_tensor *build_product(struct contexts in, const struct lathe_problem *problem, enum ggml_type w_type,
                                  struct ggml_tensor *x);

#endif
