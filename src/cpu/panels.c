#include "cpu/panels.h"

#include "base/arith.h"
#include "base/status.h"

#include <stdlib.h>
#include <string.h>

struct panels lt_cpu_panels(const struct task *task) {
    const struct form *form = &task->form;
    const struct kernels *kernels = machine_of(task)->kernels;
    const int64_t phases = form->axis[WIDTH].phases, blocks = ceil_div(form->channels, kernels->lanes);
    const int64_t columns = saturating_mul(ceil_div(form->filters, kernels->lanes), form->phases);
    return (struct panels){.lanes = kernels->lanes,
                           .width = kernels->panel,
                           .columns = columns,
                           .slab = min64(phases / gcd64(phases, kernels->panel) * kernels->panel, columns),
                           .blocks = blocks,
                           .depth = ceil_div(form->channels, blocks)};
}

int64_t lt_cpu_panels_bytes(const struct task *task, const struct panels *panels) {
    const int64_t vectors = saturating_mul(saturating_mul(task->form.groups, panels->columns), panels->terms);
    return lt_cpu_packed_bytes(task, saturating_mul(vectors, panels->lanes));
}

/* Reads the rows of one column side by side, with the help of room for one more. */
static void read_column(const struct task *task, int64_t lanes, const void *w, int64_t group, int64_t column,
                        float *rows) {
    const struct form *form = &task->form;
    const int64_t length = form->channels * form->taps;
    float *row = rows + length * lanes;
    for (int64_t lane = 0; lane < lanes; lane++) {
        const int64_t filter = column / form->phases * lanes + lane;
        if (filter < form->filters)
            lt_form_row(form, task->problem.w_type, w, group, filter * form->phases + column % form->phases, row);
        else
            memset(row, 0, length * sizeof *row);
        for (int64_t i = 0; i < length; i++) rows[i * lanes + lane] = row[i];
    }
}

lathe_status lt_cpu_pack_panels(const struct task *task, const struct panels *panels, arrange_function *arrange,
                                const void *context, const void *w, float *packed) {
    const struct form *form = &task->form;
    const int64_t count = form->groups * panels->columns, lanes = panels->lanes;
    bool failed = false;
#pragma omp parallel num_threads(machine_of(task)->threads) if (count * panels->terms > 1 << 14) reduction(|| : failed)
    {
        float *rows = malloc(form->channels * form->taps * (lanes + 1) * sizeof *rows);
        failed = !rows;
#pragma omp for
        for (int64_t i = 0; i < count; i++) {
            if (!rows) continue;
            const int64_t group = i / panels->columns, column = i % panels->columns;
            const int64_t first = column - column % panels->width;
            read_column(task, lanes, w, group, column, rows);
            arrange(context, rows, packed + panel_start(panels, group, first) + (column - first) * lanes,
                    min64(panels->width, panels->columns - first) * lanes);
        }
        free(rows);
    }
    return failed ? lt_out_of_memory() : lt_ok();
}

static lathe_status pack_verbatim(const struct task *task, const struct packing *packing, const void *w,
                                  const float *bias, void *packed) {
    (void)packing;
    memcpy(lt_cpu_pack_bias(task, bias, packed), w, task->shape.w_bytes);
    return lt_ok();
}

struct packing lt_cpu_verbatim(const struct task *task) {
    if (!task->problem.packed) return (struct packing){0};
    return (struct packing){pack_verbatim, lt_cpu_bias_bytes(task) + (int64_t)task->shape.w_bytes};
}
