/* Weights for kernels/boxes.cu. */
#ifndef LATHE_CUDA_SOLVERS_BOX_WEIGHTS_H
#define LATHE_CUDA_SOLVERS_BOX_WEIGHTS_H

#include "cuda/solvers/row_tiles.h"

struct box_weights {
    int64_t slices, piece_bytes, tile_bytes;
    int64_t tiles_at, verdict_at; /* the second is of a word that says whether Winograd's way is accurate enough */
};

struct box_weights lt_cu_box_weights(const struct form *form, int64_t rows, bool winograd);
struct packing lt_cu_box_packing(const struct task *task, enum box_kind kind, int32_t rows, bool winograd);

#endif
