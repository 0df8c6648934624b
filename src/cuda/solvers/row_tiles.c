#include "cuda/solvers/row_tiles.h"

#include "base/status.h"
#include "pack/rows.h"

#include <stdlib.h>

int64_t lt_cu_tile_weights_offset(const struct form *form, int64_t tile_rows) {
    return row_terms_bytes(form->groups, round_up(form->rows, tile_rows));
}

lathe_status lt_cu_pack_tiles(const struct task *task, const struct packing *packing,
                              const struct column_writer *writer, const void *w, const float *bias, void *packed) {
    const struct form *form = &task->form;
    const int32_t *parameter = packing->parameter;
    const int64_t rows = parameter[TILE_ROWS], tiles = ceil_div(form->rows, rows), length = form->channels * form->taps;
    const int64_t head = lt_cu_tile_weights_offset(form, rows);
    struct row_terms *terms = memset(packed, 0, head);
    bool allocated = true;
#pragma omp parallel for reduction(&& : allocated) if (packing->bytes > MIB / 8)
    for (int64_t tile = 0; tile < form->groups * tiles; tile++) {
        uint16_t *cells = memset((char *)packed + head + tile * writer->tile_bytes, 0, writer->tile_bytes);
        float *values = malloc(length * sizeof *values);
        allocated = allocated && values;
        for (int64_t column = 0; values && column < rows; column++) {
            const int64_t group = tile / tiles, in_tile = ROW_OF_COLUMN(parameter[LANE_RUN], column);
            const int64_t row = tile % tiles * rows + in_tile, outer = row / parameter[INNER_FILTERS];
            if (row >= form->rows) continue;
            const int64_t filter = row % parameter[INNER_FILTERS] + outer / form->phases;
            lt_form_row(form, task->problem.w_type, w, group, filter * form->phases + outer % form->phases, values);
            const float gain = lt_row_gain(values, length);
            for (int64_t i = 0; i < length; i++) values[i] *= gain;
            writer->write(writer->context, form, parameter, values, cells + column * CELL);
            terms[tile * rows + in_tile] =
                (struct row_terms){1 / gain, bias ? bias[group * form->bias_group_stride + filter] : 0};
        }
        free(values);
    }
    return allocated ? lt_ok() : lt_out_of_memory();
}
