/* Dense weights for kernels/tile.cu, in f16 and in the order in which stages take them. */
#include "base/status.h"
#include "cuda/solvers/tiling.h"
#include "pack/rows.h"

#include <stdlib.h>

enum { ROWS, RUN, FOLDS, CHANNELS, HALO_TAPS, INNER_FILTERS };

int64_t lt_cu_tile_weights_offset(const struct form *form, int64_t tile_rows) {
    return row_terms_bytes(form->groups, round_up(form->rows, tile_rows));
}

static int64_t tile_cells(const int32_t *parameter) {
    return round_up(ceil_div(parameter[CHANNELS], CELL), STEP_CELLS) * parameter[FOLDS] * parameter[HALO_TAPS] *
           parameter[ROWS];
}

/* From the order of lt_form_row to one column of a tile. */
static void write_column(const struct form *form, const int32_t *parameter, const float *values, float gain,
                         uint16_t *column) {
    const int64_t step = (int64_t)STEP_CELLS * CELL, steps = ceil_div(parameter[CHANNELS], step);
    const int64_t halo_taps = parameter[HALO_TAPS], cell_pitch = (int64_t)parameter[ROWS] * CELL;
    const bool taps_are_channels = parameter[CHANNELS] > form->channels;
    for (int64_t tap = 0; tap < form->taps; tap++) {
        const int64_t fold = taps_are_channels ? 0 : tap / halo_taps,
                      first = taps_are_channels ? tap * form->channels : 0;
        uint16_t *of_tap = column + (fold * steps * halo_taps + tap % halo_taps) * STEP_CELLS * cell_pitch;
        for (int64_t c = 0, term = first; c < form->channels; c++, term++)
            of_tap[(term / step * halo_taps * STEP_CELLS + term / CELL % STEP_CELLS) * cell_pitch + term % CELL] =
                f32_to_f16(gain * values[c * form->taps + tap]);
    }
}

lathe_status lt_cu_tile_pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                             void *packed) {
    const struct form *form = &task->form;
    const int32_t *parameter = packing->parameter;
    const int64_t rows = parameter[ROWS], tiles = ceil_div(form->rows, rows), length = form->channels * form->taps;
    const int64_t head = lt_cu_tile_weights_offset(form, rows), tile_bytes = tile_cells(parameter) * CELL_BYTES;
    struct row_terms *terms = memset(packed, 0, head);
    bool allocated = true;
#pragma omp parallel for reduction(&& : allocated) if (packing->bytes > MIB / 8)
    for (int64_t tile = 0; tile < form->groups * tiles; tile++) {
        uint16_t *cells = memset((char *)packed + head + tile * tile_bytes, 0, tile_bytes);
        float *values = malloc(length * sizeof *values);
        allocated = allocated && values;
        for (int64_t column = 0; values && column < rows; column++) {
            const int64_t group = tile / tiles, in_tile = ROW_OF_COLUMN(parameter[RUN], column);
            const int64_t row = tile % tiles * rows + in_tile, outer = row / parameter[INNER_FILTERS];
            if (row >= form->rows) continue;
            const int64_t filter = row % parameter[INNER_FILTERS] + outer / form->phases;
            lt_form_row(form, task->problem.w_type, w, group, filter * form->phases + outer % form->phases, values);
            const float gain = lt_row_gain(values, length);
            write_column(form, parameter, values, gain, cells + column * CELL);
            terms[tile * rows + in_tile] =
                (struct row_terms){1 / gain, bias ? bias[group * form->bias_group_stride + filter] : 0};
        }
        free(values);
    }
    return allocated ? lt_ok() : lt_out_of_memory();
}

struct packing lt_cu_tile_packing(const struct task *task, enum feed feed, const struct tiling *tiling) {
    const struct form *form = &task->form;
    const struct tile_order order = lt_cu_tile_order(form, feed, tiling->fold);
    struct packing packing = {lt_cu_tile_pack, .parameter = {[ROWS] = tiling->rows,
                                                             [RUN] = tiling->run,
                                                             [FOLDS] = (int32_t)order.folds,
                                                             [CHANNELS] = (int32_t)order.channels,
                                                             [HALO_TAPS] = (int32_t)(order.halo_h * order.halo_w),
                                                             [INNER_FILTERS] = (int32_t)inner_filters(task)}};
    packing.bytes = lt_cu_tile_weights_offset(form, tiling->rows) +
                    form->groups * ceil_div(form->rows, tiling->rows) * tile_cells(packing.parameter) * CELL_BYTES;
    return packing;
}
