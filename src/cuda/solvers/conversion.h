/* The passes that turn x and w into lines of f16, each with a scale of its own. */
#ifndef LATHE_CUDA_SOLVERS_CONVERSION_H
#define LATHE_CUDA_SOLVERS_CONVERSION_H

#include "cuda/solvers/tensors.h"

struct converters {
    struct cuda_kernel columns, rows; /* for x and for w */
};

lathe_status lt_cu_converters_find(struct lathe_device *device, struct converters *converters);

struct panel_sizes {
    int64_t panel_lines, pass_lines, cells;
};

struct panels lt_cu_panels(const struct task *task, uint64_t address, uint64_t terms, struct panel_sizes sizes);

struct columns_arguments lt_cu_columns(const struct task *task, const struct operands *operands, struct tile_grid grid,
                                       struct panels to);

/* `lines` is a multiple of PANEL_LINES, and `to` is among the arguments. */
lathe_status lt_cu_convert(struct lathe_stream *stream, struct cuda_kernel converter, int64_t lines,
                           const struct panels *to, const void *arguments);

/* Of one launch, which makes lines of `cells` from so many bytes. */
double lt_cu_columns_seconds(const struct task *task, double lines, int64_t cells, double bytes);
double lt_cu_rows_seconds(const struct task *task, double lines, int64_t cells, double bytes);

#endif
