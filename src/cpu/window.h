/* Tiles of the output, and the windows of x that they read.
 *
 * A window is laid out so that, for any one tap, neighbouring outputs read neighbouring values, whatever the stride
 * and dilation. Along each axis it is a few strands, each of which samples x at the convolution's stride. Taps whose
 * samples coincide share a strand and start `hop` apart in it. With a strand for every tap, the window is the im2col
 * matrix. */
#ifndef LATHE_CPU_WINDOW_H
#define LATHE_CPU_WINDOW_H

#include "cpu/team.h"

/* Tap t starts at t / strands * hop in strand t % strands. */
struct strands {
    int64_t count, taps, hop; /* `taps` of the fullest strand */
};

static inline struct strands strand_for_each_tap(const struct form_axis *axis) {
    return (struct strands){axis->taps, 1, 1};
}

/* The fewest strands that serve the axis. */
struct strands lt_cpu_strands(const struct form_axis *axis);

struct window {
    int64_t height, width; /* of the tile, which is one position deep */
    struct strands axis[AXES];
    int64_t strands;       /* in all; each is a rectangle */
    int64_t rows, columns; /* of a strand */
};

/* Taps share strands if `shared` is set and that makes the window smaller. */
struct window lt_cpu_window(const struct form *form, int64_t height, int64_t width, bool shared);

/* A window with the given strands, which must serve the form. */
struct window lt_cpu_window_of(const struct strands strands[AXES], int64_t height, int64_t width);

/* Writes where each tap starts, given the pitches at which the window is stored. */
void lt_cpu_list_taps(const struct form *form, const struct window *window, int64_t strand_pitch, int64_t row_pitch,
                      int64_t pixel_pitch, int32_t *offset);

/* One tile of one image. */
struct place {
    int64_t image, group;
    int64_t origin[AXES];
    int64_t height, width; /* inside the output */
};

/* Where a tile starts, in a tensor that has an element for each position. */
static inline int64_t element_at(const struct strides *strides, const struct place *place) {
    int64_t element = place->image * strides->batch + place->group * strides->group;
    for (int a = 0; a < AXES; a++) element += place->origin[a] * strides->axis[a];
    return element;
}

/* Whether a sum with its bias is a finished element of y, at the tile's own position. */
static inline bool sums_are_y(const struct task *task) {
    const struct lathe_problem *p = &task->problem;
    return p->y_type == LATHE_F32 && !p->residual && p->activation == LATHE_NO_ACTIVATION && !task->form.transposed;
}

/* How many tiles of a size cover one group's output, through the whole batch. */
int64_t lt_cpu_tile_count(const struct form *form, int64_t height, int64_t width);

/* The tiles of group 0 come first. */
struct place lt_cpu_place(const struct form *form, int64_t height, int64_t width, int64_t tile);

/* What one strand of a tile's window reads of `channels` channels, from `channel` on. They may run on into the groups
 * that follow. */
struct patch lt_cpu_patch(const struct worker *worker, const struct window *window, const struct place *place,
                          int64_t strand, int64_t channel, int64_t channels);

/* Loads every strand in the blocked layout. */
void lt_cpu_load_window(const struct worker *worker, load_blocked_kernel *load, const struct window *window,
                        const struct place *place, int64_t channel, int64_t channels, int64_t strand_pitch,
                        const struct blocks *to);

/* Stores the blocked sums of `columns` consecutive columns. A column is one phase of one vector of filters; those
 * given must be whole sets of the width's phases. Filters may run on into the groups that follow, up to `filters`. */
void lt_cpu_store_columns(const struct worker *worker, const struct place *place, int64_t column, int64_t columns,
                          int64_t filters, const float *sums, int64_t column_pitch, int64_t row_pitch);

/* Stores the planar sums of `rows` consecutive rows of the form, which may run on into the groups that follow. */
void lt_cpu_store_rows(const struct worker *worker, const struct place *place, int64_t row, int64_t rows,
                       const float *sums, int64_t pitch, int64_t row_pitch);

/* Tile sizes worth trying on an axis of `size`: multiples of `unit` that split it evenly, from the smallest
 * up. Pass 0 for the first. Returns 0 after the one that covers the axis. */
int64_t lt_cpu_next_size(int64_t size, int64_t unit, int64_t previous);

struct shape {
    int64_t threads, height, width;
};

/* Steps through those sizes on both axes, up to `most` positions, for each thread count. Start from zeros. */
bool lt_cpu_next_shape(const struct task *task, int64_t width_unit, int64_t height_unit, int64_t most,
                       struct shape *shape);

/* Rounds up to an odd number of cache lines, so that arrays at this pitch do not compete for the same cache sets. */
int64_t lt_cpu_odd_pitch(int64_t floats);

#endif
