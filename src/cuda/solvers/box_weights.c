#include "cuda/solvers/box_weights.h"

#include "cuda/solvers/tiling.h"

#include <math.h>
#include <stdatomic.h>

enum { WINOGRAD = COMMON_PARAMETERS };
enum { SIDE = 3, SLICE_STEPS = SLICE_CHANNELS / (STEP_CELLS * CELL) };

struct box_weights lt_cu_box_weights(const struct form *form, int64_t rows, bool winograd) {
    const bool pointwise = form->taps == 1;
    struct box_weights w = {ceil_div(form->channels, SLICE_CHANNELS),
                            .tiles_at = lt_cu_tile_weights_offset(form, rows)};
    w.piece_bytes = (pointwise ? SLICE_STEPS : SIDE) * rows * STEP_CELLS * CELL_BYTES;
    w.tile_bytes = w.slices * ((pointwise ? 1 : DIRECT_PIECES) + (winograd ? WINOGRAD_PIECES : 0)) * w.piece_bytes;
    w.verdict_at = w.tiles_at + ceil_div(form->rows, rows) * w.tile_bytes;
    return w;
}

/* Winograd's way rounds sums of two lines, so an output has errors from an x that its own weight for that x does not
 * account for. The contract has room for them in 2^-16 X W, if they are many and small. Take the worst x, which is X
 * wherever that costs more than it adds to 2^-9 S. Since sqrt(t) <= (t / room + room) / 2, three deviations of the
 * error fit if the sum below does. Filters that lean on a few weights fail, as an identity does. */
static bool suits_winograd(const struct form *form, const float *values) {
    const float three_deviations = 9e-4F; /* of the product of two numbers that were rounded to f16 */
    double room = 0, excess = 0;
    for (int64_t i = 0; i < form->channels * form->taps; i++) room += 0x1p-16F * fabsf(values[i]);
    if (room == 0) return true;
    const float per_square = three_deviations * three_deviations / (float)(2 * room);
    for (const float *kernel = values; kernel < values + form->channels * form->taps; kernel += form->taps)
        for (int x = 0; x < SIDE; x++) {
            const float g0 = fabsf(kernel[x]), g1 = fabsf(kernel[SIDE + x]), g2 = fabsf(kernel[2 * SIDE + x]);
            const float outer = kernel[x] + kernel[2 * SIDE + x], inner_squares = (g1 * g1 + outer * outer) / 2;
            const float by_the_middle = per_square * inner_squares - 0x1p-9F * g1;
            const float by_an_end = per_square * (inner_squares + fmaxf(g0 * g0, g2 * g2)) - 0x1p-9F * fminf(g0, g2);
            excess += (by_the_middle > 0 ? by_the_middle : 0) + (by_an_end > 0 ? by_an_end : 0);
        }
    return excess <= room / 2;
}

/* A lane's eight channels of a slice come in runs, as its rows do, and it has two terms in each of the slice's four
 * cells here. */
static void write_column(void *is_suited, const struct form *form, const int32_t *parameter, const float *values,
                         uint16_t *column) {
    const int64_t side = form->axis[WIDTH].taps, slices = ceil_div(form->channels, SLICE_CHANNELS);
    const int64_t cell_pitch = (int64_t)parameter[TILE_ROWS] * CELL, tap_pitch = STEP_CELLS * cell_pitch;
    const int64_t line_pitch = SLICE_STEPS * side * tap_pitch;
    for (int64_t c = 0; c < form->channels; c++) {
        const int64_t slice = c / SLICE_CHANNELS, run = parameter[LANE_RUN], lane = c / run % 4;
        const int64_t cell = (c % SLICE_CHANNELS / (4 * run) * run + c % run) / 2;
        uint16_t *first =
            column + cell / STEP_CELLS * side * tap_pitch + cell % STEP_CELLS * cell_pitch + lane * 2 + c % 2;
        for (int64_t x = 0; x < side; x++, first += tap_pitch) {
            const float *g = values + c * form->taps + x;
            for (int64_t y = 0; y < side; y++) first[(slice * side + y) * line_pitch] = f32_to_f16(g[y * side]);
            if (!parameter[WINOGRAD]) continue;
            const float g0 = g[0], g1 = g[side], g2 = g[2 * side];
            const float of_sweeps[2][2] = {{(g1 + (g0 + g2)) / 2, (g1 - (g0 + g2)) / 2}, {g0, g2}};
            for (int64_t sweep = 0; sweep < 2; sweep++)
                for (int64_t block = 0; block < 2; block++)
                    first[(slices * SIDE + (sweep * slices + slice) * 2 + block) * line_pitch] =
                        f32_to_f16(of_sweeps[sweep][block]);
        }
    }
    if (parameter[WINOGRAD] && !suits_winograd(form, values)) atomic_store((atomic_bool *)is_suited, false);
}

static lathe_status pack(const struct task *task, const struct packing *packing, const void *w, const float *bias,
                         void *packed) {
    const bool winograd = packing->parameter[WINOGRAD];
    const struct box_weights layout = lt_cu_box_weights(&task->form, packing->parameter[TILE_ROWS], winograd);
    atomic_bool is_suited = winograd;
    const struct column_writer writer = {write_column, layout.tile_bytes, &is_suited};
    const lathe_status status = lt_cu_pack_tiles(task, packing, &writer, w, bias, packed);
    memcpy((char *)packed + layout.verdict_at, &(uint32_t){is_suited}, sizeof(uint32_t));
    return status;
}

struct packing lt_cu_box_packing(const struct task *task, enum box_kind kind, int32_t rows, bool winograd) {
    /* The copy engine cannot read planes of every length, so these are weights that tile.cu can take over. */
    if (kind == F32_PLANAR_1X1)
        return lt_cu_tile_packing(task, FEED_DIRECT, &(struct tiling){rows, .run = BOX_RUN(kind)});
    return (struct packing){
        pack,
        lt_cu_box_weights(&task->form, rows, winograd).verdict_at + (int64_t)sizeof(uint32_t),
        {[TILE_ROWS] = rows, [LANE_RUN] = BOX_RUN(kind), [INNER_FILTERS] = 1, [WINOGRAD] = winograd}};
}
