/* Element-wise operations, copies, norms and softmax. */
#include "chain.h"

/* On the CPU a smaller node would gain less than it costs to interrupt the stock back end. */
enum { FEWEST_CPU_ELEMENTS = 32 << 10 };

static struct lathe_problem *start(struct chain *chain, enum lathe_op op, int64_t items, int64_t channels,
                                   int64_t length) {
    struct lathe_problem *p = &chain->step.problem;
    *p = lathe_problem_defaults(op);
    p->batch = items;
    p->in_channels = channels;
    p->rank = 1;
    p->in[0] = length;
    return p;
}

/* The place of a piece is known to be a whole tensor's when there is one row, and then it need not be copied at all. */
static bool translate_concat(struct chain *chain) {
    const struct tensor *node = chain->result;
    int64_t rows = 1;
    for (int d = node->parameter[0] + 1; d < DIMS; d++) rows *= node->size[d];
    if (2 * rows > MOST_STEPS_OF_A_NODE || !set_output(chain)) return false;
    struct place pieces[2], to = chain->step.at[Y];
    for (int s = 0; s < 2; s++) {
        if (!set_input(chain, node->source[s])) return false;
        pieces[s] = chain->step.at[X];
        pieces[s].size /= rows;
    }
    const enum lathe_type type = chain->step.problem.x_type;
    for (int64_t i = 0; i < 2 * rows; i++) {
        struct place *piece = &pieces[i % 2];
        struct step copy = move_step(*piece, type);
        to.size = piece->size;
        copy.at[Y] = to;
        if (!add_step(chain->program, copy)) return false;
        to.offset += piece->size;
        piece->offset += piece->size;
    }
    return true;
}

bool upscale_factors(const struct tensor *node, int rank, int64_t factors[LATHE_MAX_RANK]) {
    enum { NEAREST = 0 };
    for (int d = 0; d < DIMS; d++) {
        const int64_t from = node->source[0]->size[d], factor = from ? node->size[d] / from : 0;
        if (factor * from != node->size[d] || (d >= rank && factor != 1)) return false;
        if (d < rank) factors[rank - 1 - d] = factor;
    }
    return node->parameter[0] == NEAREST;
}

static bool describe_upscale(struct chain *chain) {
    const struct tensor *x = chain->result->source[0];
    const int rank = chain->result->size[2] == x->size[2] ? 2 : 3;
    struct lathe_problem *p = start(chain, LATHE_UPSCALE, x->size[3], rank == 2 ? x->size[2] : 1, 0);
    for (p->rank = 0; p->rank < rank; p->rank++) p->in[p->rank] = x->size[rank - 1 - p->rank];
    return upscale_factors(chain->result, rank, p->stride);
}

static bool describe_softmax(struct chain *chain, float scale) {
    const struct tensor *node = chain->result;
    struct lathe_problem *p = start(chain, LATHE_SOFTMAX, elements_of(node) / node->size[0], 1, node->size[0]);
    p->scale = scale * real_parameter(node, 0);
    return true;
}

static bool describe(struct chain *chain) {
    const struct tensor *node = chain->result, *next = chain_next(chain);
    const int64_t *size = node->size;
    const enum kind kind = kind_of(node);
    if (kind == KIND_SCALE && real_parameter(node, 0) > 0 && next && kind_of(next) == KIND_SOFT_MAX &&
        chain_feeds_whole(chain, next->source[0])) {
        chain_extend(chain);
        return describe_softmax(chain, real_parameter(node, 0));
    }
    switch (kind) {
    case KIND_UPSCALE: return describe_upscale(chain);
    case KIND_SOFT_MAX: return describe_softmax(chain, 1);
    case KIND_NORM:
        start(chain, LATHE_GROUP_NORM, elements_of(node) / size[0], size[0], 1)->epsilon = real_parameter(node, 0);
        return true;
    case KIND_GROUP_NORM:
        start(chain, LATHE_GROUP_NORM, size[3], size[2], size[0] * size[1])->groups = node->parameter[0];
        chain->step.problem.epsilon = real_parameter(node, 1);
        return true;
    default: start(chain, LATHE_ELEMENTWISE, 1, 1, elements_of(node)); return chain_fold(chain, node, 0);
    }
}

bool translate_map(struct chain *chain) {
    const struct tensor *node = chain->result;
    const enum kind kind = kind_of(node);
    if (chain->program->on_cpu && (!chain->program->has_convolutions || elements_of(node) < FEWEST_CPU_ELEMENTS))
        return false;
    if (kind == KIND_CONCAT) return translate_concat(chain);
    if (kind != KIND_CONT && kind != KIND_DUP && kind != KIND_CPY)
        return describe(chain) && set_input(chain, node->source[0]) && chain_finish(chain);
    struct view from;
    if (!view_of(chain->program, node->source[0], &from)) return false;
    chain->step = copy_step(from);
    return set_output(chain) && add_step(chain->program, chain->step);
}
