#include "chain.h"

#include <math.h>

static int next_index(const struct chain *chain) {
    if (chain->alone) return -1;
    const struct graph *graph = chain->program->graph;
    int index = chain->end;
    while (index < graph->node_count && is_idle(graph->nodes[index])) index++;
    return index < graph->node_count ? index : -1;
}

const struct tensor *chain_next(const struct chain *chain) {
    const int index = next_index(chain);
    return index < 0 ? NULL : chain->program->graph->nodes[index];
}

static bool has_same_bytes(const struct tensor *a, const struct tensor *b) {
    return owner_of(a) == owner_of(b) && a->view_offset == b->view_offset && elements_of(a) == elements_of(b) &&
           a->type == b->type && host.is_contiguous(a) && host.is_contiguous(b);
}

enum passage { BLOCKED, SEEN_OUTSIDE, PRIVATE };

/* How the result gets to `operand` through views, each with one reader. */
static enum passage passage_to(const struct chain *chain, const struct tensor *operand) {
    for (bool escapes = false;; operand = operand->source[0]) {
        const struct record *record = census_find(&chain->program->census, operand);
        if (!record || record->readers != 1) return BLOCKED;
        escapes |= record->escapes;
        if (operand == chain->result) return escapes || !chain->fresh ? SEEN_OUTSIDE : PRIVATE;
        if (!is_view(operand)) return BLOCKED;
    }
}

bool chain_feeds(const struct chain *chain, const struct tensor *operand) {
    /* Nobody outside sees what the next node overwrites. */
    return passage_to(chain, operand) >= (has_same_bytes(chain_next(chain), chain->result) ? SEEN_OUTSIDE : PRIVATE);
}

bool chain_feeds_whole(const struct chain *chain, const struct tensor *operand) {
    return has_same_bytes(operand, chain->result) && chain_feeds(chain, operand);
}

void chain_extend(struct chain *chain) {
    const struct tensor *next = chain_next(chain);
    chain->fresh =
        !next->viewed || (next->viewed == owner_of(chain->result) && passage_to(chain, next->source[0]) == PRIVATE);
    chain->end = next_index(chain) + 1;
    chain->result = next;
}

/* ---- The tail: y = activation(f(x) * w + bias + residual) ---- */

/* Whether `values` has one for each of the step's channels, when it is repeated to the shape of `node`. An elementwise
 * step has no channels of its own, and takes those of the first that it meets. */
static bool runs_along_channels(struct lathe_problem *p, const struct tensor *node, const struct tensor *values) {
    const int64_t channels = elements_of(values);
    int64_t inner = 1, own_inner = 1, covered = 1;
    for (int d = 0; d < DIMS && covered < channels; d++) {
        if (covered > 1 ? values->size[d] != node->size[d] : values->size[d] != node->size[d] && values->size[d] != 1)
            return false;
        covered *= values->size[d];
        if (covered == 1) inner *= node->size[d];
    }
    if (channels == 1) inner = elements_of(node) / (p->op == LATHE_ELEMENTWISE ? 1 : p->batch);
    if (p->op == LATHE_ELEMENTWISE && !p->bias && p->gain != LATHE_GAIN_PER_CHANNEL) {
        p->batch = elements_of(node) / inner / channels;
        p->in_channels = channels;
        p->in[0] = inner;
        return true;
    }
    if (p->op == LATHE_MATMUL) return inner == 1 && channels == p->m;
    const int64_t own_channels = is_convolution(p) ? p->out_channels : p->in_channels;
    own_inner = elements_of(node) / own_channels / p->batch;
    return channels == own_channels && inner == own_inner;
}

static bool fold_scale(struct step *step, float scale) {
    struct lathe_problem *p = &step->problem;
    if (p->residual || !isnormal(scale)) return false;
    if (is_convolution(p) && step->recipe.w) {
        step->recipe.w_scale *= scale;
        step->recipe.bias_scale *= scale;
        return true;
    }
    if (p->op != LATHE_ELEMENTWISE || p->bias || !isnormal(p->scale * scale)) return false;
    p->scale *= scale;
    return true;
}

/* A convolution's bias is packed with its weights, which would have to be done again whenever it changed. */
static bool is_constant(const struct tensor *tensor) {
    return kind_of(owner_of(tensor)) == KIND_NONE && !(owner_of(tensor)->flags & FLAG_INPUT);
}

static bool fold_operand(struct chain *chain, const struct tensor *node, const struct tensor *operand) {
    struct step *step = &chain->step;
    struct lathe_problem *p = &step->problem;
    struct place place;
    enum lathe_type type;
    if (!place_of(chain->program, operand, &place, &type) || !is_dense(type) || !host.is_contiguous(operand))
        return false;
    const bool is_full = elements_of(operand) == elements_of(node);
    if (kind_of(node) == KIND_MUL) {
        if (p->op < LATHE_ELEMENTWISE || p->gain || p->bias || p->residual) return false;
        if (!is_full && !runs_along_channels(p, node, operand)) return false;
        p->gain = is_full ? LATHE_GAIN_PER_ELEMENT : LATHE_GAIN_PER_CHANNEL;
        p->w_type = type;
        step->at[W] = place;
    } else if (is_full) {
        if (p->residual || p->op >= LATHE_GROUP_NORM || operand->type != node->type) return false;
        p->residual = true;
        step->at[RESIDUAL] = place;
    } else {
        if (p->bias || type != LATHE_F32 || (is_convolution(p) && !is_constant(operand))) return false;
        if (!runs_along_channels(p, node, operand)) return false;
        p->bias = true;
        if (is_convolution(p))
            step->recipe.bias = operand, step->recipe.bias_scale = 1;
        else
            step->at[BIAS] = place;
    }
    return true;
}

static bool fold(struct chain *chain, const struct tensor *node, int from) {
    struct lathe_problem *p = &chain->step.problem;
    switch (kind_of(node)) {
    case KIND_ADD:
    case KIND_MUL: return fold_operand(chain, node, node->source[!from]);
    case KIND_SCALE: return fold_scale(&chain->step, real_parameter(node, 0));
    case KIND_LEAKY_RELU:
        p->activation = LATHE_LEAKY_RELU;
        p->slope = real_parameter(node, 0);
        return true;
    case KIND_RELU: p->activation = LATHE_RELU; return true;
    case KIND_SILU: p->activation = LATHE_SILU; return true;
    case KIND_GELU_ERF: p->activation = LATHE_GELU; return true;
    case KIND_TANH: p->activation = LATHE_TANH; return true;
    default: return false;
    }
}

bool chain_fold(struct chain *chain, const struct tensor *node, int from) {
    if (!host.is_contiguous(node) || elements_of(node->source[from]) != elements_of(node)) return false;
    if (kind_of(node) == KIND_CONT) return true;
    if (chain->step.problem.activation || !fold(chain, node, from)) return false;
    chain->step.only_moves = false;
    return true;
}

bool chain_finish(struct chain *chain) {
    for (const struct tensor *next; (next = chain_next(chain)) && next->type == chain->result->type;
         chain_extend(chain)) {
        const enum kind kind = kind_of(next);
        if (kind == KIND_OTHER) break;
        const int from = (kind == KIND_ADD || kind == KIND_MUL) && !chain_feeds_whole(chain, next->source[0]);
        if (!chain_feeds_whole(chain, next->source[from]) || !chain_fold(chain, next, from)) break;
    }
    return set_output(chain) && add_step(chain->program, chain->step);
}
