#include "cuda/solvers/conversion.h"

#include "cuda/solvers/cost.h"
#include "pack/rows.h"

/* Few lines, if they are long, are spread over more blocks, unless neighbouring lines share sectors of x. */
static int64_t block_lines_of(const struct task *task, double lines, int64_t cells) {
    int64_t each = PANEL_LINES;
    if (is_planar(task) && task->form.axis[WIDTH].stride < PANEL_LINES) return each;
    while (each > 1 && cells * each > PASS_THREADS && lines < 2.0 * (double)each * task->device->info.cores) each /= 2;
    return each;
}

struct panels lt_cu_panels(const struct task *task, uint64_t address, uint64_t terms, struct panel_sizes sizes) {
    return (struct panels){address, terms, lt_cu_divisor(sizes.panel_lines),
                           lt_cu_divisor(block_lines_of(task, (double)sizes.pass_lines, sizes.cells)), sizes.cells};
}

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
                           const struct panels *to, const void *arguments) {
    converter.blocks = lines / to->block_lines.value;
    return lt_cu_launch(stream, &converter, arguments);
}

static double seconds_of(const struct task *task, double lines, int64_t cells, double bytes, double instructions,
                         double depth) {
    const double each = (double)block_lines_of(task, lines, cells), laps = ceil((double)cells * each / PASS_THREADS);
    const double waits = laps > depth ? 2 * ceil(laps / depth) : 1;
    /* Measured: a pass and the product after it take this much longer than the sum of their estimates. */
    return LAUNCH_CYCLES / CLOCK +
           pass_seconds(task, lines * PASS_THREADS / each, 200 + 2 * laps * instructions, 1.5 + waits,
                        bytes + lines * (sizeof(struct row_terms) + (double)cells * CELL_BYTES));
}

double lt_cu_columns_seconds(const struct task *task, double lines, int64_t cells, double bytes) {
    const bool cell_has_one_tap = task->form.channels % CELL == 0 || task->form.taps == 1;
    return seconds_of(task, lines, cells, bytes, cell_has_one_tap ? 110 : 250, cell_has_one_tap ? PANEL_DEPTH : 1);
}

double lt_cu_rows_seconds(const struct task *task, double lines, int64_t cells, double bytes) {
    return seconds_of(task, lines, cells, bytes, type_is_quantised(task->problem.w_type) ? 200 : 70, 1);
}
