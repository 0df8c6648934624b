/* The solvers that compute every product of the plain sum, as choices among the lowerings. */
#include "base/number.h"
#include "cpu/solvers/lowerings.h"
#include "cpu/solvers/solvers.h"

#define PLAIN_SOLVER .state_bytes = LOWERING_STATE_BYTES, .enqueue = lt_cpu_enqueue

static const char *offer_im2col(const struct task *task, struct offers *offers) {
    lt_cpu_offer_planar(task, PLANAR_IM2COL, 0, offers);
    return NULL;
}

static lathe_status prepare_im2col(struct lathe_plan *plan) { return lt_cpu_prepare_planar(plan, PLANAR_IM2COL); }

const struct solver lt_cpu_im2col = {.name = "im2col",
                                     .families = FAMILIES_FORWARD,
                                     .plain = true,
                                     .knobs = {TILE_KNOBS},
                                     .offer = offer_im2col,
                                     .prepare = prepare_im2col,
                                     PLAIN_SOLVER};

static const char *offer_col2im(const struct task *task, struct offers *offers) {
    lt_cpu_offer_blocked(task, BLOCKED_COL2IM, 0, offers);
    return NULL;
}

static lathe_status prepare_col2im(struct lathe_plan *plan) { return lt_cpu_prepare_blocked(plan, BLOCKED_COL2IM); }

const struct solver lt_cpu_col2im = {.name = "col2im",
                                     .families = FAMILY_TRANSPOSED,
                                     .plain = true,
                                     .knobs = {TILE_KNOBS},
                                     .offer = offer_col2im,
                                     .prepare = prepare_col2im,
                                     PLAIN_SOLVER};

static const char *offer_pointwise(const struct task *task, struct offers *offers) {
    lt_cpu_offer_planar(task, PLANAR_WINDOW, false, offers);
    lt_cpu_offer_planar(task, PLANAR_IN_PLACE, true, offers);
    return NULL;
}

static lathe_status prepare_pointwise(struct lathe_plan *plan) {
    return lt_cpu_prepare_planar(plan, plan->offer.knob[KNOB_VARIANT] ? PLANAR_IN_PLACE : PLANAR_WINDOW);
}

const struct solver lt_cpu_pointwise = {.name = "pointwise",
                                        .families = FAMILY_POINTWISE,
                                        .knobs = {TILE_KNOBS, "in_place"},
                                        .offer = offer_pointwise,
                                        .prepare = prepare_pointwise,
                                        PLAIN_SOLVER};

static const char *offer_direct(const struct task *task, struct offers *offers) {
    if (objection_to_holes(task)) return objection_to_holes(task);
    if (task->family != FAMILY_DEPTHWISE) lt_cpu_offer_blocked(task, BLOCKED_PACKED, false, offers);
    if (task->family != FAMILY_POINTWISE) lt_cpu_offer_planar(task, PLANAR_WINDOW, true, offers);
    return NULL;
}

static lathe_status prepare_direct(struct lathe_plan *plan) {
    return plan->offer.knob[KNOB_VARIANT] ? lt_cpu_prepare_planar(plan, PLANAR_WINDOW)
                                          : lt_cpu_prepare_blocked(plan, BLOCKED_PACKED);
}

const struct solver lt_cpu_direct = {.name = "direct",
                                     .families = FAMILIES_CONV,
                                     .knobs = {TILE_KNOBS, "planar"},
                                     .offer = offer_direct,
                                     .prepare = prepare_direct,
                                     PLAIN_SOLVER};

/* Wide strides would make the other lowerings gather x one value at a time, and few channels leave their sums short. */
static const char *offer_patches(const struct task *task, struct offers *offers) {
    const struct form *form = &task->form;
    const struct form_axis *width = &form->axis[WIDTH];
    const bool planar = form->x.axis[WIDTH] == 1;
    if ((!planar && form->groups > 1) || width->dilation > 1)
        return "needs planar x or one group, and no dilation along the width";
    if (!planar && 2 * form->channels > machine_of(task)->kernels->lanes)
        return "is for few channels, if they are last";
    if (width->taps == 1 || (planar && width->stride <= 2 && width->taps <= form->channels))
        return "is for wide strides, or for kernels that are wider than the channels are many";
    lt_cpu_offer_blocked(task, BLOCKED_RUNS, 0, offers);
    return NULL;
}

static lathe_status prepare_patches(struct lathe_plan *plan) { return lt_cpu_prepare_blocked(plan, BLOCKED_RUNS); }

const struct solver lt_cpu_patches = {.name = "patches",
                                      .families = FAMILY_DENSE,
                                      .knobs = {TILE_KNOBS},
                                      .offer = offer_patches,
                                      .prepare = prepare_patches,
                                      PLAIN_SOLVER};

/* A matmul's narrow weights stay narrow: as f32 they would slow down the mat-vecs that share them. */
static void offer_panels(const struct task *task, unsigned method, struct offers *offers) {
    const struct lathe_problem *p = &task->problem;
    if (p->op != LATHE_MATMUL || (p->packed && p->w_type == LATHE_F32))
        lt_cpu_offer_blocked(task, method, false, offers);
    if (p->op == LATHE_MATMUL) lt_cpu_offer_blocked(task, method | BLOCKED_VERBATIM, true, offers);
}

static const char *offer_matmul(const struct task *task, struct offers *offers) {
    offer_panels(task, BLOCKED_PACKED, offers);
    return NULL;
}

static lathe_status prepare_matmul(struct lathe_plan *plan) {
    return lt_cpu_prepare_blocked(plan, plan->offer.knob[KNOB_VARIANT] ? BLOCKED_VERBATIM : BLOCKED_PACKED);
}

const struct solver lt_cpu_matmul = {.name = "matmul",
                                     .families = FAMILIES_PRODUCT,
                                     .plain = true,
                                     .knobs = {TILE_KNOBS, "verbatim"},
                                     .offer = offer_matmul,
                                     .prepare = prepare_matmul,
                                     PLAIN_SOLVER};

static const char *offer_bf16(const struct task *task, struct offers *offers) {
    const struct lathe_problem *p = &task->problem;
    if (!machine_of(task)->pairs) return "needs the features dot and avx512, with products of bf16";
    if (p->x_type != LATHE_BF16 || p->w_type != LATHE_BF16) return "is for x and w of bf16";
    if (p->precision == LATHE_EXACT) return "takes subnormal numbers for zero, which precision=exact forbids";
    if (!p->packed && p->k % 2) return "needs an even k, or packed weights";
    if (p->packed) lt_cpu_offer_blocked(task, BLOCKED_PAIRS, false, offers);
    if (p->op == LATHE_MATMUL && p->k % 2 == 0)
        lt_cpu_offer_blocked(task, BLOCKED_PAIRS | BLOCKED_VERBATIM, true, offers);
    return NULL;
}

static lathe_status prepare_bf16(struct lathe_plan *plan) {
    return lt_cpu_prepare_blocked(plan, BLOCKED_PAIRS | (plan->offer.knob[KNOB_VARIANT] ? BLOCKED_VERBATIM : 0));
}

const struct solver lt_cpu_bf16 = {.name = "bf16",
                                   .families = FAMILY_DENSE | FAMILY_POINTWISE | FAMILY_TRANSPOSED | FAMILIES_PRODUCT,
                                   .knobs = {TILE_KNOBS, "verbatim"},
                                   .offer = offer_bf16,
                                   .prepare = prepare_bf16,
                                   PLAIN_SOLVER};

static const char *offer_amx(const struct task *task, struct offers *offers) {
    if (!machine_of(task)->amx) return "needs the feature amx";
    if (task->problem.precision == LATHE_EXACT) return "keeps 16 bits of each operand, too few for precision=exact";
    /* It would be no faster than integer dot products, and its packing would slow down mat-vecs with the same weights.
     */
    if (type_is_quantised(task->problem.w_type)) return "is for dense weights";
    offer_panels(task, BLOCKED_AMX, offers);
    return NULL;
}

static lathe_status prepare_amx(struct lathe_plan *plan) {
    return lt_cpu_prepare_blocked(plan, plan->offer.knob[KNOB_VARIANT] ? BLOCKED_VERBATIM | BLOCKED_AMX : BLOCKED_AMX);
}

const struct solver lt_cpu_amx = {.name = "amx",
                                  .families = FAMILY_DENSE | FAMILY_POINTWISE | FAMILY_TRANSPOSED | FAMILIES_PRODUCT,
                                  .knobs = {TILE_KNOBS, "verbatim"},
                                  .offer = offer_amx,
                                  .prepare = prepare_amx,
                                  PLAIN_SOLVER};
