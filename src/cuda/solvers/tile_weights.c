/* Dense weights for kernels/tile.cu, in f16 and in the order in which stages take them. */
#include "cuda/solvers/tiling.h"
#include "pack/rows.h"

enum { FOLDS = COMMON_PARAMETERS, CHANNELS, HALO_TAPS };

static int64_t tile_cells(const int32_t *parameter) {
    return round_up(ceil_div(parameter[CHANNELS], CELL), STEP_CELLS) * parameter[FOLDS] * parameter[HALO_TAPS] *
           parameter[TILE_ROWS];
}

/* From the order of lt_form_row to one column of a tile. */
static void write_column(void *context, const struct form *form, const int32_t *parameter, const float *values,
                         uint16_t *column) {
    (void)context;
    const int64_t step = (int64_t)STEP_CELLS * CELL, steps = ceil_div(parameter[CHANNELS], step);
    const int64_t halo_taps = parameter[HALO_TAPS], cell_pitch = (int64_t)parameter[TILE_ROWS] * CELL;
    const bool taps_are_channels = parameter[CHANNELS] > form->channels;
    for (int64_t tap = 0; tap < form->taps; tap++) {
        const int64_t fold = taps_are_channels ? 0 : tap / halo_taps,
                      first = taps_are_channels ? tap * form->channels : 0;
        uint16_t *of_tap = column + (fold * steps * halo_taps + tap % halo_taps) * STEP_CELLS * cell_pitch;
        for (int64_t c = 0, term = first; c < form->channels; c++, term++)
            of_tap[(term / step * halo_taps * STEP_CELLS + term / CELL % STEP_CELLS) * cell_pitch + term % CELL] =
                f32_to_f16(values[c * form->taps + tap]);
    }
}

lathe_status lt_cu_tile_pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                             void *packed) {
    const struct column_writer writer = {write_column, tile_cells(packing->parameter) * CELL_BYTES};
    return lt_cu_pack_tiles(task, packing, &writer, w, bias, packed);
}

struct packing lt_cu_tile_packing(const struct task *task, enum feed feed, const struct tiling *tiling) {
    const struct form *form = &task->form;
    const struct tile_order order = lt_cu_tile_order(form, feed, tiling->fold);
    struct packing packing = {lt_cu_tile_pack, .parameter = {[TILE_ROWS] = tiling->rows,
                                                             [LANE_RUN] = tiling->run,
                                                             [FOLDS] = (int32_t)order.folds,
                                                             [CHANNELS] = (int32_t)order.channels,
                                                             [HALO_TAPS] = (int32_t)(order.halo_h * order.halo_w),
                                                             [INNER_FILTERS] = (int32_t)inner_filters(task)}};
    packing.bytes = lt_cu_tile_weights_offset(form, tiling->rows) +
                    form->groups * ceil_div(form->rows, tiling->rows) * tile_cells(packing.parameter) * CELL_BYTES;
    return packing;
}
