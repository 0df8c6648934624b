/* Weights as multiply_blocked reads them: [group][panel][term][column][lane].
 *
 * A column is one phase of one vector of filters, and a panel is as many columns as fill the registers; the last may
 * have fewer. The solver decides what the terms are. */
#ifndef LATHE_CPU_PANELS_H
#define LATHE_CPU_PANELS_H

#include "cpu/team.h"

struct panels {
    int64_t lanes, width;  /* of a whole panel, in columns */
    int64_t columns;       /* of a group */
    int64_t slab;          /* the fewest whole panels, in columns, that hold whole sets of the width's phases */
    int64_t blocks, depth; /* the channels, dealt evenly into blocks of at most `lanes` */
    int64_t terms;         /* for the solver to set */
};

struct panels lt_cpu_panels(const struct task *task);

/* With the bias. */
int64_t lt_cpu_panels_bytes(const struct task *task, const struct panels *panels);

/* The panel that starts with `column`, in floats from the first. */
static inline int64_t panel_start(const struct panels *panels, int64_t group, int64_t column) {
    return (group * panels->columns + column) * panels->terms * panels->lanes;
}

/* Turns a vector of rows, row[channel][tap][lane], into terms[term * pitch + lane]. Each term must be written. */
typedef void arrange_function(const void *context, const float *row, float *terms, int64_t pitch);

lathe_status lt_cpu_pack_panels(const struct task *task, const struct panels *panels, arrange_function *arrange,
                                const void *context, const void *w, float *packed);

/* A matmul's w as the caller has it, after the bias; with packed=0, no packing at all. */
struct packing lt_cpu_verbatim(const struct task *task);

#endif
