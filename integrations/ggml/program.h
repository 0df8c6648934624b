/* A graph, as the steps that compute it. */
#ifndef LATHE_GGML_PROGRAM_H
#define LATHE_GGML_PROGRAM_H

#include "census.h"

/* Some bytes of one of ggml's tensors, or of a temporary one. */
struct place {
    const struct tensor *owner; /* NULL for a temporary, and once the place has been moved into the arena */
    int temporary;
    size_t offset, size; /* a size of 0 for an operand that the step lacks */
};

/* How a convolution's packed weights come from ggml's. */
struct recipe {
    const struct tensor *w; /* NULL for rows of an identity matrix */
    const struct tensor *bias;
    float w_scale, bias_scale;
    bool transposed; /* w's two inner axes change places */
    bool upscaled;   /* w is a convolution's, of an input that was enlarged by the problem's strides */
};

/* Whether ggml's bytes are the problem's w. Any other is worked out in f32. */
static inline bool is_verbatim(const struct recipe *recipe) {
    return recipe->w && recipe->w_scale == 1 && !recipe->transposed && !recipe->upscaled &&
           host.is_contiguous(recipe->w);
}

enum operand { Y, X, W, BIAS, RESIDUAL, OPERANDS };

struct step {
    int first_node, end_node; /* if there are any, the stock back end computes them, and the rest is unused */
    struct lathe_problem problem;
    struct place at[OPERANDS];
    struct recipe recipe;
    bool only_moves; /* y gets the bytes of x */
    bool dropped;    /* x lies where y does */
};

static inline bool is_forwarded(const struct step *step) { return step->end_node > step->first_node; }
static inline bool is_convolution(const struct lathe_problem *problem) { return problem->op < LATHE_MATMUL; }

struct program {
    const struct graph *graph;
    struct census census;
    bool on_cpu; /* then the stock back end is there for what Lathe lacks or would not do faster */
    bool has_convolutions;
    struct step *steps;
    int count, capacity, temporaries;
    bool out_of_memory;
    size_t arena_bytes;
};

/* Whether Lathe can compute a node by itself. */
bool program_takes(const struct tensor *node);

/* Translates the graph. On the CPU, it may leave no steps if all of it is for the stock back end. Free the program even
 * if this fails. */
lathe_status program_write(struct program *program, const struct graph *graph, bool on_cpu);

/* Its last stage: lays out the arena, and moves into it what saves a copy there. */
lathe_status program_arrange(struct program *program);

void program_free(struct program *program);

#endif
