/* MUL_MAT. Its weights are read as they lie, since packing a language model's would double its memory. */
#include "chain.h"

/* With fewer rows on any side the stock back end is as fast. So it is with quantised weights, which it repacks, and
 * with bf16, for which it has instructions. */
bool is_large_product(const struct tensor *node) {
    enum { FEWEST_ROWS = 64, FEWEST_PRODUCTS = 1 << 24 };
    const struct tensor *w = node->source[0], *x = node->source[1];
    enum lathe_type type;
    return x->size[1] >= FEWEST_ROWS && w->size[1] >= FEWEST_ROWS && w->size[0] >= FEWEST_ROWS &&
           elements_of(node) >= FEWEST_PRODUCTS / w->size[0] && type_of(w, &type) && type <= LATHE_F16 &&
           host.is_contiguous(w) && host.is_contiguous(x);
}

/* The matrices of w start again for each index of x's outermost axis, so each is a step. */
static bool add_steps_in_turn(struct chain *chain, int64_t turns, int64_t shared) {
    if (!set_output(chain)) return false;
    struct step step = chain->step;
    step.at[X].size /= turns;
    step.at[Y].size /= turns;
    step.at[W].size /= turns / shared;
    for (int64_t turn = 1; turn <= turns; turn++) {
        if (!add_step(chain->program, step)) return false;
        step.at[X].offset += step.at[X].size;
        step.at[Y].offset += step.at[Y].size;
        if (turn % shared == 0) step.at[W].offset += step.at[W].size;
    }
    return true;
}

bool translate_matmul(struct chain *chain) {
    const struct tensor *node = chain->result, *w = node->source[0], *x = node->source[1];
    if (kind_of(node) != KIND_MUL_MAT || (chain->program->on_cpu && !is_large_product(node))) return false;
    struct step *step = &chain->step;
    struct lathe_problem *p = &step->problem;
    *p = lathe_problem_defaults(LATHE_MATMUL);
    if (!place_of(chain->program, w, &step->at[W], &p->w_type)) return false;
    /* Neighbouring matrices of x that share a w are as good as one. */
    const int64_t shared = x->size[3] / w->size[3], turns = shared > 1 && w->size[2] > 1 ? x->size[3] : 1;
    if (turns > MOST_STEPS_OF_A_NODE || (turns > 1 && !is_dense(p->w_type))) return false;
    p->packed = false;
    p->k = w->size[0];
    p->m = w->size[1];
    p->batch = w->size[2] * (turns > 1 ? 1 : w->size[3]);
    p->n = elements_of(x) / p->k / p->batch / turns;
    struct view view;
    if (!host.is_contiguous(w) && !(view_of(chain->program, w, &view) && in_order(chain->program, &view, &step->at[W])))
        return false;
    return set_input(chain, x) && (turns > 1 ? add_steps_in_turn(chain, turns, shared) : chain_finish(chain));
}
