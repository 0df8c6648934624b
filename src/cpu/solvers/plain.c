/* The solvers that compute every product of the plain sum, as choices among the lowerings. */
#include "base/number.h"
#include "cpu/solvers/lowerings.h"
#include "cpu/solvers/solvers.h"

#define PLAIN_SOLVER .state_bytes = LOWERING_STATE_BYTES, .enqueue = lt_cpu_enqueue

static const char *offer_im2col(const struct task *task, struct offers *offers) {
    lt_cpu_offer_planar(task, false, 0, offers);
    return NULL;
}

static lathe_status prepare_im2col(struct lathe_plan *plan) { return lt_cpu_prepare_planar(plan, false); }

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

static const char *offer_direct(const struct task *task, struct offers *offers) {
    if (objection_to_holes(task)) return objection_to_holes(task);
    if (task->family != FAMILY_DEPTHWISE) lt_cpu_offer_blocked(task, BLOCKED_PACKED, false, offers);
    lt_cpu_offer_planar(task, true, true, offers);
    return NULL;
}

static lathe_status prepare_direct(struct lathe_plan *plan) {
    return plan->offer.knob[KNOB_VARIANT] ? lt_cpu_prepare_planar(plan, true)
                                          : lt_cpu_prepare_blocked(plan, BLOCKED_PACKED);
}

const struct solver lt_cpu_direct = {.name = "direct",
                                     .families = FAMILIES_CONV,
                                     .knobs = {TILE_KNOBS, "planar"},
                                     .offer = offer_direct,
                                     .prepare = prepare_direct,
                                     PLAIN_SOLVER};

static const char *offer_matmul(const struct task *task, struct offers *offers) {
    /* Narrower weights stay narrow: as f32 they would slow down the mat-vecs that share them. */
    if (task->problem.packed && task->problem.w_type == LATHE_F32)
        lt_cpu_offer_blocked(task, BLOCKED_PACKED, false, offers);
    else
        lt_cpu_offer_blocked(task, BLOCKED_VERBATIM, true, offers);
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
