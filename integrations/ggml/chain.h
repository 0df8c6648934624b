/* What the translations share. A chain is a row of nodes that become one step, because nothing else sees what they pass
 * on. Only views may lie between them, so no other node can have changed an input by the time that the step runs.
 *
 * A function that returns false may leave steps behind, which program.c takes back. */
#ifndef LATHE_GGML_CHAIN_H
#define LATHE_GGML_CHAIN_H

#include "program.h"

enum { MOST_STEPS_OF_A_NODE = 128 };

struct chain {
    struct program *program;
    const struct tensor *result; /* its last node */
    int end;                     /* the index after that */
    bool fresh;                  /* no tensor from outside the chain shares the result's memory */
    bool alone;                  /* it takes in no other node */
    struct step step;
};

/* ---- Growing a chain ---- */

/* The next node that takes work, or NULL. */
const struct tensor *chain_next(const struct chain *chain);

/* Whether the next node's `operand` is the result or a view of it, and the result need not be written. */
bool chain_feeds(const struct chain *chain, const struct tensor *operand);

/* The same, and the operand has all of the result in the same order. */
bool chain_feeds_whole(const struct chain *chain, const struct tensor *operand);

/* Takes in the next node. */
void chain_extend(struct chain *chain);

/* Folds an element-wise node into the step, whose y is the source `from`. If it cannot, the step is as it was. */
bool chain_fold(struct chain *chain, const struct tensor *node, int from);

/* Folds in as many of the next nodes as the step can take, and adds it to the program. */
bool chain_finish(struct chain *chain);

/* ---- Operands and steps ---- */

/* A tensor's elements, as a walk through a place. */
struct view {
    struct place place;
    enum lathe_type type;
    int64_t size[DIMS], step[DIMS]; /* innermost first, in elements */
};

/* These fail for a type that Lathe lacks, and for memory that is not the device's. */
bool place_of(const struct program *program, const struct tensor *tensor, struct place *place, enum lathe_type *type);
bool view_of(const struct program *program, const struct tensor *tensor, struct view *view);

struct place new_temporary(struct program *program, size_t size);

/* Where a view's elements lie in order; it adds a copy if they do not. */
bool in_order(struct program *program, const struct view *view, struct place *place);

/* Sets the step's x or y. x need not be contiguous. */
bool set_input(struct chain *chain, const struct tensor *tensor);
bool set_output(struct chain *chain);

/* Steps that write the elements of a view or a place in order, once they have a y. */
struct step copy_step(struct view from);
struct step move_step(struct place from, enum lathe_type type);

/* Checks a step against its places, and adds it. An input that y would overwrite is copied first. */
bool add_step(struct program *program, struct step step);
struct step *append_step(struct program *program);

/* ---- Translations: each takes a chain of one node ---- */

bool translate_convolution(struct chain *chain);
bool translate_lone_part(struct chain *chain); /* of a convolution */
bool translate_matmul(struct chain *chain);
bool translate_map(struct chain *chain);

/* Whether a MUL_MAT is large enough to win on the CPU. */
bool is_large_product(const struct tensor *node);

/* The whole factors by which an UPSCALE enlarges the inner `rank` axes, outermost first, if it does no more. */
bool upscale_factors(const struct tensor *node, int rank, int64_t factors[LATHE_MAX_RANK]);

#endif
