/* Convolutions: the direct operations, and the rows of nodes that ggml writes in their place.
 *
 *     [PAD, UPSCALE, SCALE]...  IM2COL, MUL_MAT, [CONT]
 *     [PAD, UPSCALE, SCALE]...  CONV_2D and the like
 *     MUL_MAT, COL2IM_1D
 *
 * Where there is no stock back end, a PAD, an IM2COL or a COL2IM_1D that is part of no such row is a convolution too,
 * whose weights are rows of an identity matrix. */
#include "chain.h"

#include <math.h>

enum { MOST_PREPARATIONS = 3 };

static int64_t product(const int64_t *values, int count) {
    int64_t all = 1;
    for (int i = 0; i < count; i++) all *= values[i];
    return all;
}

static struct lathe_problem *start(struct chain *chain, enum lathe_op op, int rank, const int64_t *in,
                                   const int64_t *kernel) {
    chain->step = (struct step){.problem = lathe_problem_defaults(op), .recipe = {.w_scale = 1, .bias_scale = 1}};
    struct lathe_problem *p = &chain->step.problem;
    p->rank = rank;
    p->in_channels = p->out_channels = 1;
    for (int d = 0; d < rank; d++) {
        p->in[rank - 1 - d] = in[d];
        p->kernel[rank - 1 - d] = kernel[d];
        p->pad_end[d] = 0;
    }
    return p;
}

static bool set_channels(struct lathe_problem *p, const struct tensor *x, int64_t channels, int64_t filters) {
    if (channels < 1 || !elements_of(x)) return false;
    p->in_channels = channels;
    p->out_channels = filters;
    p->batch = elements_of(x) / product(p->in, p->rank) / channels;
    return true;
}

/* The node's parameters start with its strides, paddings and dilations, for two axes or three. */
static struct lathe_problem *start_forward(struct chain *chain, int rank) {
    const struct tensor *node = chain->result;
    struct lathe_problem *p = start(chain, LATHE_CONV, rank, node->source[1]->size, node->source[0]->size);
    const int axes = rank < 2 ? 2 : rank;
    for (int d = 0, a = rank - 1; d < rank; d++, a--) {
        p->stride[a] = node->parameter[d];
        p->pad[a] = p->pad_end[a] = node->parameter[axes + d];
        p->dilation[a] = node->parameter[2 * axes + d];
        /* ggml rounds its output's size towards zero, so a window that overhangs the padding may still count. */
        const int64_t overhang = p->dilation[a] * (p->kernel[a] - 1) + 1 - p->in[a] - 2 * p->pad[a];
        if (overhang > 0) p->pad_end[a] += overhang;
    }
    return p;
}

static bool set_weights(struct chain *chain, const struct tensor *w) {
    const struct lathe_problem *p = &chain->step.problem;
    struct view view;
    if (!view_of(chain->program, w, &view)) return false;
    chain->step.recipe.w = w;
    chain->step.problem.w_type = view.type;
    return elements_of(w) == p->in_channels / p->groups * p->out_channels * product(p->kernel, p->rank);
}

static bool is_channels_last(const struct tensor *t) {
    return t->stride[2] <= sizeof(float) && t->stride[0] == t->stride[2] * t->size[2] &&
           t->stride[1] == t->stride[0] * t->size[0] && t->stride[3] == t->stride[1] * t->size[1];
}

static bool describe_direct(struct chain *chain) {
    const struct tensor *node = chain->result, *w = node->source[0], *x = node->source[1];
    const enum kind kind = kind_of(node);
    const int rank = kind == KIND_CONV_3D ? 3 : kind == KIND_CONV_TRANSPOSE_1D ? 1 : 2;
    struct lathe_problem *p = kind >= KIND_CONV_TRANSPOSE_1D
                                  ? start(chain, LATHE_CONV_TRANSPOSE, rank, x->size, w->size)
                                  : start_forward(chain, rank);
    if (p->op == LATHE_CONV_TRANSPOSE) p->stride[0] = p->stride[rank - 1] = node->parameter[0];
    if (kind == KIND_CONV_TRANSPOSE_1D && (node->parameter[1] != 0 || node->parameter[2] != 1)) return false;
    if (kind == KIND_CONV_2D_DW) p->groups = x->size[2];
    if (!host.is_contiguous(node)) p->layout = LATHE_CHANNELS_LAST;
    /* Every back end of ggml keeps all of f32 in these, and its tests demand that. Lathe's CPU kernels keep enough. */
    enum lathe_type type;
    if (!chain->program->on_cpu &&
        (kind == KIND_CONV_2D_DW || (kind == KIND_CONV_TRANSPOSE_1D && type_of(w, &type) && type == LATHE_F32)))
        p->precision = LATHE_EXACT;
    return (rank == 3 ? set_channels(p, x, node->parameter[9], node->parameter[11])
                      : set_channels(p, x, x->size[rank], node->size[rank])) &&
           set_weights(chain, w) && (p->layout == LATHE_PLANAR || (is_channels_last(node) && is_channels_last(x)));
}

/* ---- What comes before ---- */

static bool absorb_padding(struct lathe_problem *p, const struct tensor *node) {
    const enum lathe_pad_mode mode = node->parameter[2 * DIMS] ? LATHE_PAD_CIRCULAR : LATHE_PAD_ZEROS;
    for (int d = 0, a = p->rank - 1; d < DIMS; d++, a--) {
        const int32_t before = node->parameter[2 * d], after = node->parameter[2 * d + 1];
        if (before < 0 || after < 0 || (a < 0 && before + after)) return false;
        if (a < 0) continue;
        if (p->pad[a] + p->pad_end[a] && (mode != LATHE_PAD_ZEROS || p->pad_mode != LATHE_PAD_ZEROS)) return false;
        p->in[a] -= before + after;
        p->pad[a] += before;
        p->pad_end[a] += after;
    }
    p->pad_mode = mode;
    return true;
}

/* Neighbouring taps read the same pixel of the small image, so their weights can be added up ahead. That leaves a
 * transposed convolution, with 4 products for each output where a 3x3 kernel on the doubled image has 9. */
static bool absorb_upscaling(struct step *step, const struct tensor *node) {
    struct lathe_problem *p = &step->problem;
    int64_t factors[LATHE_MAX_RANK];
    if (!upscale_factors(node, p->rank, factors) || p->groups > 1 || p->pad_mode != LATHE_PAD_ZEROS) return false;
    for (int a = 0; a < p->rank; a++) {
        if (p->stride[a] > 1 || p->dilation[a] > 1) return false;
        p->in[a] /= factors[a];
        p->pad[a] = p->kernel[a] - 1 - p->pad[a];
        p->pad_end[a] = p->kernel[a] - 1 - p->pad_end[a];
        p->kernel[a] += factors[a] - 1;
        p->stride[a] = factors[a];
    }
    p->op = LATHE_CONV_TRANSPOSE;
    return step->recipe.upscaled = true;
}

static bool absorb(struct step *step, const struct tensor *node) {
    if (kind_of(node) == KIND_SCALE) return isnormal(step->recipe.w_scale *= real_parameter(node, 0));
    if (step->problem.op != LATHE_CONV || step->problem.layout != LATHE_PLANAR) return false;
    return kind_of(node) == KIND_PAD ? absorb_padding(&step->problem, node) : absorb_upscaling(step, node);
}

static bool prepares(const struct tensor *node) {
    const enum kind kind = kind_of(node);
    return kind == KIND_PAD || kind == KIND_UPSCALE || kind == KIND_SCALE;
}

/* ---- IM2COL ---- */

static bool is_im2col(const struct tensor *node) {
    return kind_of(node) == KIND_IM2COL || kind_of(node) == KIND_IM2COL_3D;
}

static bool start_im2col(struct chain *chain) {
    const struct tensor *node = chain->result, *x = node->source[1];
    const int rank = kind_of(node) == KIND_IM2COL_3D ? 3 : node->parameter[6] ? 2 : 1;
    return set_channels(start_forward(chain, rank), x, rank == 3 ? node->parameter[9] : x->size[rank], 1);
}

/* The order in which ggml wants y's elements: the axes of a planar y, innermost first. */
enum { POSITION, FILTER, IMAGE };
struct order {
    int axis[3];
};

static bool takes_images_outermost(const struct chain *chain, const struct tensor *cont, int64_t positions) {
    const struct lathe_problem *p = &chain->step.problem;
    struct view view;
    if (!cont || kind_of(cont) != KIND_CONT || !view_of(chain->program, cont->source[0], &view)) return false;
    return view.size[0] * view.size[1] == positions && view.step[0] == 1 && view.step[1] == view.size[0] &&
           view.size[2] == p->out_channels && view.step[2] == p->batch * positions && view.size[3] == p->batch &&
           view.step[3] == positions && chain_feeds(chain, cont->source[0]);
}

static bool describe_im2col_product(struct chain *chain, struct order *order) {
    const struct tensor *columns = chain->result, *node = chain_next(chain);
    struct lathe_problem *p = &chain->step.problem;
    if (!start_im2col(chain) || !node || kind_of(node) != KIND_MUL_MAT) return false;
    const int side = !chain_feeds_whole(chain, node->source[0]);
    const struct tensor *matrix = node->source[side], *w = node->source[!side];
    if (!chain_feeds_whole(chain, matrix) || matrix->size[0] != columns->size[0] || w->size[3] > 1) return false;
    chain_extend(chain);
    const int64_t positions = elements_of(columns) / columns->size[0] / p->batch;
    if (w->size[2] > 1) { /* depthwise: ggml has made an image of each channel, and gives each its own matrix */
        if (w->size[1] > 1 || matrix->size[1] != positions || matrix->size[2] != w->size[2]) return false;
        p->out_channels = p->groups = w->size[2];
        p->in_channels *= p->groups;
        p->batch /= p->groups;
    } else {
        p->out_channels = w->size[1];
        if (side == 1)
            *order = (struct order){{FILTER, POSITION, IMAGE}};
        else if (matrix->size[1] != p->batch * positions)
            return false;
        else if (takes_images_outermost(chain, chain_next(chain), positions))
            chain_extend(chain);
        else
            *order = (struct order){{POSITION, IMAGE, FILTER}};
    }
    return set_weights(chain, w);
}

/* Ends a chain whose result may want y in another order. */
static bool finish_in_order(struct chain *chain, struct order order) {
    struct step *step = &chain->step;
    if (!set_output(chain)) return false;
    const int64_t filters = step->problem.out_channels, images = step->problem.batch;
    const int64_t positions = elements_of(chain->result) / filters / images;
    const int64_t sizes[] = {positions, filters, images}, steps[] = {1, positions, positions * filters};
    struct view y = {.type = step->problem.y_type, .size[DIMS - 1] = 1};
    for (int d = 0; d < DIMS - 1; d++) {
        y.size[d] = sizes[order.axis[d]];
        y.step[d] = steps[order.axis[d]];
    }
    struct step reorder = copy_step(y);
    if (reorder.only_moves) return chain_finish(chain);
    reorder.at[Y] = step->at[Y];
    reorder.at[X] = step->at[Y] = new_temporary(chain->program, step->at[Y].size);
    return add_step(chain->program, *step) && add_step(chain->program, reorder);
}

/* Each channel is an image with a filter for each tap, and then the positions go outside the channels and taps. */
static bool translate_lone_im2col(struct chain *chain) {
    struct step *step = &chain->step;
    struct lathe_problem *p = &step->problem;
    if (!start_im2col(chain) || !set_input(chain, chain->result->source[1]) || !set_output(chain)) return false;
    const int64_t images = p->batch, terms = chain->result->size[0],
                  positions = elements_of(chain->result) / terms / images;
    struct step reorder = copy_step((struct view){new_temporary(chain->program, step->at[Y].size),
                                                  p->y_type,
                                                  {terms, positions, images, 1},
                                                  {positions, 1, terms * positions}});
    reorder.at[Y] = step->at[Y];
    step->at[Y] = reorder.at[X];
    p->precision = LATHE_EXACT;
    set_channels(p, chain->result->source[1], 1, product(p->kernel, p->rank));
    return add_step(chain->program, *step) && add_step(chain->program, reorder);
}

/* ---- COL2IM_1D ---- */

/* `rows` has a row for each position. */
static bool set_transposed_input(struct chain *chain, const struct tensor *rows) {
    struct view x;
    if (!view_of(chain->program, rows, &x)) return false;
    chain->step.problem.x_type = x.type;
    const struct view planar = {x.place, x.type, {x.size[1], x.size[0], 1, 1}, {x.step[1], x.step[0]}};
    return in_order(chain->program, &planar, &chain->step.at[X]);
}

static struct lathe_problem *start_col2im(struct chain *chain) {
    const struct tensor *node = chain->result, *columns = node->source[0];
    const int64_t filters = node->size[1], taps = columns->size[0] / filters;
    struct lathe_problem *p = start(chain, LATHE_CONV_TRANSPOSE, 1, &columns->size[1], &taps);
    p->out_channels = filters;
    p->stride[0] = node->parameter[0];
    p->pad[0] = p->pad_end[0] = node->parameter[2];
    return p;
}

static bool translate_col2im_product(struct chain *chain) {
    const struct tensor *node = chain->result, *next = chain_next(chain), *w = node->source[0], *x = node->source[1];
    if (!next || kind_of(next) != KIND_COL2IM_1D || next->source[0] != node || !chain_feeds(chain, node)) return false;
    chain_extend(chain);
    start_col2im(chain)->in_channels = w->size[0];
    chain->step.recipe.transposed = true;
    return set_weights(chain, w) && set_transposed_input(chain, x) && chain_finish(chain);
}

/* Each filter is an image with a channel for each tap. */
static bool translate_lone_col2im(struct chain *chain) {
    struct lathe_problem *p = start_col2im(chain);
    p->precision = LATHE_EXACT;
    return set_channels(p, chain->result->source[0], p->kernel[0], 1) &&
           set_transposed_input(chain, chain->result->source[0]) && set_output(chain) &&
           add_step(chain->program, chain->step);
}

static bool translate_lone_pad(struct chain *chain) {
    const struct tensor *node = chain->result;
    struct lathe_problem *p = start(chain, LATHE_CONV, DIMS - 1, node->size, (int64_t[]){1, 1, 1});
    p->precision = LATHE_EXACT;
    p->batch = node->size[DIMS - 1];
    return absorb_padding(p, node) && set_input(chain, node->source[0]) && set_output(chain) &&
           add_step(chain->program, chain->step);
}

/* ---- Entry points ---- */

bool translate_convolution(struct chain *chain) {
    if (kind_of(chain->result) == KIND_MUL_MAT) return translate_col2im_product(chain);
    const struct tensor *before[MOST_PREPARATIONS];
    int count = 0;
    for (; prepares(chain->result); chain_extend(chain)) {
        const struct tensor *next = chain_next(chain);
        if (count == MOST_PREPARATIONS || !next || next->source[!prepares(next)] != chain->result ||
            !chain_feeds(chain, chain->result))
            return false;
        before[count++] = chain->result;
    }
    const struct tensor *x = count ? before[0]->source[0] : chain->result->source[1];
    struct order order = {{POSITION, FILTER, IMAGE}};
    if (is_im2col(chain->result) ? !describe_im2col_product(chain, &order)
                                 : !is_direct_convolution(chain->result) || !describe_direct(chain))
        return false;
    struct step *step = &chain->step;
    while (count > 0)
        if (!absorb(step, before[--count])) return false;
    if (step->problem.layout == LATHE_PLANAR
            ? !set_input(chain, x)
            : !is_channels_last(x) || !place_of(chain->program, x, &step->at[X], &step->problem.x_type))
        return false;
    return finish_in_order(chain, order);
}

bool translate_lone_part(struct chain *chain) {
    if (chain->program->on_cpu) return false;
    if (is_im2col(chain->result)) return translate_lone_im2col(chain);
    if (kind_of(chain->result) == KIND_COL2IM_1D) return translate_lone_col2im(chain);
    return kind_of(chain->result) == KIND_PAD && translate_lone_pad(chain);
}
