/* The general form, in which back ends see every problem: for each batch item and group,
 *
 *     y[row, position] = sum over channels and taps of w[row, channel, tap] * x[channel, position + tap]
 *
 * on three axes. Missing axes are the outer ones and have size 1. A pointwise convolution has one long axis. A matmul
 * is a channels-last pointwise convolution whose groups are its batch. A transposed convolution of stride s is s
 * ordinary ones over the same window, called phases, whose outputs interleave: row = filter * phases + phase.
 * A map is laid out as a depthwise convolution of one tap, whose phases all repeat their position's input. */
#ifndef LATHE_PROBLEM_FORM_H
#define LATHE_PROBLEM_FORM_H

#include <lathe/lathe.h>

enum { DEPTH, HEIGHT, WIDTH, AXES };

/* Position o, tap t and phase f read x at o * stride + t * dilation - pad, and write y at o * phases + f - crop if that
 * is inside [0, extent). Only a transposed convolution has phases > 1, crop > 0, extent != out or pad < 0. */
struct form_axis {
    int64_t in, out, taps, stride, dilation, pad;
    int64_t phases, crop, extent;
    int64_t kernel, kernel_dilation; /* as the caller gave them */
};

/* In elements. Channels are counted inside a group. */
struct strides {
    int64_t batch, group, channel, axis[AXES];
};

struct form {
    int64_t batch, groups;
    int64_t channels, filters;       /* of one group */
    int64_t phases, taps, positions; /* products over the axes; phases, taps and positions count innermost last */
    int64_t rows;                    /* filters * phases */
    struct form_axis axis[AXES];
    struct strides x, y;
    int64_t bias_group_stride; /* the bias of a filter is at group * bias_group_stride + filter */
    enum lathe_pad_mode pad_mode;
    bool transposed;
    /* Some phase lacks a weight for some tap. A zero in its place would let an infinity in x reach outputs that do not
     * depend on it, which only `fast` allows. */
    bool has_holes;
};

/* Takes a canonical problem. */
struct form lt_form(const struct lathe_problem *problem);

/* Where a tap of a phase is in the caller's kernel, counting innermost last; -1 for a hole. */
int64_t lt_form_kernel_index(const struct form *form, int64_t phase, int64_t tap);

/* Reads one row of the caller's dense weights into values[channel * taps + tap], with zeros for holes. */
void lt_form_row(const struct form *form, enum lathe_type type, const void *w, int64_t group, int64_t row,
                 float *values);

/* GPU kernels count the pixels of one image, and the terms and rows of one group, in 32 bits. Returns why the form does
 * not fit, or NULL. */
const char *lt_form_too_large(const struct form *form);

static inline int64_t form_pixels(const struct form *form) {
    return form->axis[DEPTH].in * form->axis[HEIGHT].in * form->axis[WIDTH].in;
}

static inline int64_t y_elements(const struct form *form) {
    return form->batch * form->groups * form->filters * form->axis[DEPTH].extent * form->axis[HEIGHT].extent *
           form->axis[WIDTH].extent;
}

/* Where coordinate `at` of a padded axis reads x; -1 for a zero. */
static inline int64_t form_source(enum lathe_pad_mode mode, int64_t at, int64_t size) {
    if (at >= 0 && at < size) return at;
    switch (mode) {
    case LATHE_PAD_REFLECT: at = at < 0 ? -at : 2 * (size - 1) - at; break;
    case LATHE_PAD_REPLICATE: at = at < 0 ? 0 : size - 1; break;
    case LATHE_PAD_CIRCULAR: at += at < 0 ? size : -size; break;
    case LATHE_PAD_ZEROS: break;
    }
    return at >= 0 && at < size ? at : -1; /* a tile may overhang further than any padding */
}

/* Each output reads exactly the input at its own position. */
static inline bool form_is_pointwise(const struct form *form) {
    for (int a = 0; a < AXES; a++) {
        const struct form_axis *axis = &form->axis[a];
        if (axis->taps != 1 || axis->stride != 1 || axis->pad != 0 || axis->out != axis->in) return false;
    }
    return true;
}

#endif
