/* Finds or makes the plans and the packed weights of steps. */
#ifndef LATHE_GGML_PREPARE_H
#define LATHE_GGML_PREPARE_H

#include "engine.h"

/* One of a recipe's tensors. */
struct ingredient {
    const struct tensor *tensor;
    const void *bytes; /* in host memory; on a GPU, NULL until they are needed */
    void *copy;        /* which holds them then */
    struct digest contents;
};

struct job {
    const struct step *step;
    struct entry *plan, *weights;
    struct lathe_buffer *operands[OPERANDS]; /* left to whoever runs it */

    /* While it is being prepared. */
    struct ingredient w, bias;
    bool makes_plan, packs; /* among the jobs that share them */
    bool adopts;            /* its plan must suit weights that another one packed */
    bool packs_its_own;
};

/* Works on the jobs side by side. Their recipes' tensors must hold what the steps are to read. */
lathe_status prepare(struct engine *engine, struct job *const *jobs, int count);

#endif
