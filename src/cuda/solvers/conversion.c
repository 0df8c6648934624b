#include "cuda/solvers/conversion.h"

#include "cuda/solvers/cost.h"
#include "pack/rows.h"

lathe_status lt_cu_converters_find(struct lathe_device *device, struct converters *converters) {
    converters->columns = converters->rows =
        (struct cuda_kernel){.threads = PASS_THREADS, .shared_bytes = PASS_THREADS};
    TRY(lt_cu_find(device, "passes", "columns", &converters->columns));
    return lt_cu_find(device, "passes", "rows", &converters->rows);
}

struct columns_arguments lt_cu_columns(const struct task *task, const struct operands *operands, struct tile_grid grid,
                                       struct panels to) {
    const struct form *form = &task->form;
    struct columns_arguments columns = {lt_cu_source(task),
                                        to,
                                        grid,
                                        .width = lt_cu_divisor(form->axis[WIDTH].out),
                                        .height = lt_cu_divisor(form->axis[HEIGHT].out),
                                        .channels = lt_cu_divisor(form->channels),
                                        .taps_w = lt_cu_divisor(form->axis[WIDTH].taps),
                                        .taps_h = lt_cu_divisor(form->axis[HEIGHT].taps),
                                        .positions = form->positions,
                                        .terms = form->channels * form->taps};
    bind_source(&columns.x, operands->x);
    return columns;
}

lathe_status lt_cu_convert(struct lathe_stream *stream, struct cuda_kernel converter, int64_t lines,
                           const void *arguments) {
    converter.blocks = lines / PANEL_LINES;
    return lt_cu_launch(stream, &converter, arguments);
}

static double seconds_of(const struct task *task, double lines, int64_t cells, double bytes, double instructions) {
    const double laps = 2 * ceil((double)cells * PANEL_LINES / PASS_THREADS);
    return pass_seconds(task, lines * PASS_THREADS / PANEL_LINES, 150 + laps * instructions, laps,
                        bytes + lines * (sizeof(struct row_terms) + (double)cells * CELL_BYTES));
}

double lt_cu_columns_seconds(const struct task *task, double lines, int64_t cells, double bytes) {
    const bool cell_has_one_tap = task->form.channels % CELL == 0 || task->form.taps == 1;
    return seconds_of(task, lines, cells, bytes, cell_has_one_tap ? 110 : 450);
}

double lt_cu_rows_seconds(const struct task *task, double lines, int64_t cells, double bytes) {
    return seconds_of(task, lines, cells, bytes, type_is_quantised(task->problem.w_type) ? 200 : 70);
}
