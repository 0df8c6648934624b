/* The two ways to compute plain sums, which several solvers share. Each has the same knobs. */
#ifndef LATHE_CPU_SOLVERS_LOWERINGS_H
#define LATHE_CPU_SOLVERS_LOWERINGS_H

#include "cpu/window.h"

enum {
    KNOB_THREADS,
    KNOB_HEIGHT, /* of a tile */
    KNOB_WIDTH,
    KNOB_FILTERS,  /* that one item computes, times the phases; if planar, they may span groups */
    KNOB_CHANNELS, /* in the window at one time; if blocked, 0 reads x in place */
    KNOB_VARIANT,
};

#define TILE_KNOBS "threads", "height", "width", "filters", "channels"

static inline void set_shape(struct offer *offer, const struct shape *shape) {
    offer->knob[KNOB_THREADS] = (int32_t)shape->threads;
    offer->knob[KNOB_HEIGHT] = (int32_t)shape->height;
    offer->knob[KNOB_WIDTH] = (int32_t)shape->width;
}

/* Enough for either. */
enum { LOWERING_STATE_BYTES = 512 };

/* A vector holds filters: for layers that have many. */
enum blocked_method {
    BLOCKED_PACKED = 0,
    BLOCKED_VERBATIM = 1 << 0, /* a matmul's w is turned into panels as it is used */
    BLOCKED_COL2IM = 1 << 1,   /* each tap is multiplied by the whole window, and then added where it belongs */
    BLOCKED_AMX = 1 << 2,      /* both operands are split into two bf16 parts, for three products on the tile unit */
    BLOCKED_RUNS = 1 << 3,     /* the window is rows of x as they are, and a row of the kernel one run in them */
    BLOCKED_PAIRS = 1 << 4,    /* x and w stay bf16, and a term is two channels */
};

/* `variant` is what the offers get for KNOB_VARIANT. */
void lt_cpu_offer_blocked(const struct task *task, unsigned method, int32_t variant, struct offers *offers);
lathe_status lt_cpu_prepare_blocked(struct lathe_plan *plan, unsigned method);

/* A vector holds pixels: for few filters or few channels, and where transposing would cost more than it gains. */
enum planar_method {
    PLANAR_WINDOW,
    PLANAR_IM2COL,   /* no two taps share a strand */
    PLANAR_IN_PLACE, /* a pointwise convolution's x is its own window */
};

void lt_cpu_offer_planar(const struct task *task, enum planar_method method, int32_t variant, struct offers *offers);
lathe_status lt_cpu_prepare_planar(struct lathe_plan *plan, enum planar_method method);

/* Why a zero may not stand in for a weight that a transposed kernel lacks; NULL if it may. */
static inline const char *objection_to_holes(const struct task *task) {
    return task->form.has_holes && task->problem.precision == LATHE_EXACT
               ? "would multiply by zeros that are not in the kernel, which precision=exact forbids"
               : NULL;
}

#endif
