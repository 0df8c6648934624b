/* Dense weights for the matrix cores: the terms of all rows, and then tiles of rows in f16, each row with a scale of
 * its own. In a tile, a row is a column of cells, and the kernel decides which term goes where. */
#ifndef LATHE_CUDA_SOLVERS_ROW_TILES_H
#define LATHE_CUDA_SOLVERS_ROW_TILES_H

#include "cuda/solvers/tensors.h"

/* The first parameters of such a packing. */
enum { TILE_ROWS, LANE_RUN, INNER_FILTERS, COMMON_PARAMETERS };

struct column_writer {
    /* Gets a scaled row, in the order of lt_form_row. Called from several threads at once. */
    void (*write)(void *context, const struct form *form, const int32_t *parameter, const float *values,
                  uint16_t *column);
    int64_t tile_bytes;
    void *context;
};

/* Where the tiles start. */
int64_t lt_cu_tile_weights_offset(const struct form *form, int64_t tile_rows);

lathe_status lt_cu_pack_tiles(const struct task *task, const struct packing *packing,
                              const struct column_writer *writer, const void *w, const float *bias, void *packed);

#endif
