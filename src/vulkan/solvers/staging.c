#include "vulkan/solvers/staging.h"

#include "base/number.h"

#include <math.h>

/* One axis of a halo. Where the stride and the dilation share a factor, the inputs between its multiples are skipped.
 */
struct halo_axis {
    int64_t skip, planes, reach; /* reach: of the last tap, in what is not skipped */
};

static struct halo_axis halo_axis(int64_t taps, int64_t stride, int64_t dilation) {
    const int64_t skip = taps > 1 ? gcd64(stride, dilation) : stride;
    return (struct halo_axis){skip, stride / skip, (taps - 1) * (dilation / skip)};
}

static int64_t cell_channels(const struct constants *c) { return uses_matrices(c) ? 8 : 4; }
static int64_t stage_cells(const struct constants *c) {
    return (int64_t)c->STEPS * c->TEAMS_K * c->FRAGMENT_K / cell_channels(c);
}

/* Returns the pixels of shared memory that fragments may read. */
static int64_t shape_halo(const struct staging *staging, int64_t positions, struct constants *c) {
    enum { MOST_PIXELS = 1 << 13 };
    const struct halo_axis down = halo_axis(c->TAPS_H / c->FOLD_H, c->STRIDE_H, c->DILATION_H);
    const struct halo_axis across = halo_axis(c->TAPS_W, c->STRIDE_W, c->DILATION_W);
    if (max64(down.reach + down.planes, across.reach + across.planes) > MOST_PIXELS) return 0;
    const int64_t width = staging->width, pitch = width + across.reach / across.planes;
    const int64_t height = staging->strips ? positions / width : (positions - width) / pitch + 1;
    const int64_t plane = pitch * (height + down.reach / down.planes);
    /* Fragments that run across the ends of rows go on a little past the last one. */
    const int64_t overrun = staging->strips ? 0 : positions - (height - 1) * pitch - width;
    if (plane * down.planes * across.planes > MOST_PIXELS) return 0;
    c->TILE_H = height;
    c->TILE_W = width;
    c->SKIP_H = down.skip;
    c->SKIP_W = across.skip;
    c->WINDOW_H = (height - 1) * down.planes + down.reach + 1;
    c->WINDOW_W = (width - 1) * across.planes + across.reach + 1;
    c->PITCH = pitch;
    c->PLANE = plane;
    return plane * down.planes * across.planes + overrun;
}

int64_t lt_vk_staging_constants(const struct staging *staging, int64_t positions, int64_t stage_steps,
                                struct constants *c) {
    const int64_t cells = stage_steps * c->FRAGMENT_K / cell_channels(c);
    c->GATHER = staging->fold == FOLD_ALL;
    c->STRIPS = staging->strips;
    c->SHUFFLED_INDEX = staging->shuffle;
    c->FOLD_H = staging->fold >= FOLD_HEIGHT ? c->TAPS_H : 1;
    c->FOLD_W = c->GATHER ? c->TAPS_W : 1;
    c->CELL_PITCH = staging->pad ? cells | 1 : cells;
    int64_t pixels = positions;
    if (c->GATHER) {
        c->TILE_H = c->WINDOW_H = c->SKIP_H = c->SKIP_W = 1;
        c->TILE_W = c->WINDOW_W = c->PITCH = c->PLANE = positions;
    } else {
        pixels = shape_halo(staging, positions, c);
    }
    return c->BUFFER_CELLS = pixels * c->CELL_PITCH;
}

int64_t lt_vk_staging_items(const struct constants *c) {
    const int64_t bundle = c->K_CLASSES ? max64(c->FRAGMENT_K, (int64_t)4 * c->K_CLASSES) / cell_channels(c) : 1;
    return round_up(ceil_div((int64_t)c->WINDOW_H * c->WINDOW_W * stage_cells(c), c->THREADS), bundle);
}

void lt_vk_staging_work(const struct task *task, const struct constants *c, double stages, struct work *work) {
    const double items = (double)lt_vk_staging_items(c), cell = (double)cell_channels(c);
    const double cells = (double)c->WINDOW_H * c->WINDOW_W * (double)stage_cells(c),
                 element = (double)type_bytes(c->X_TYPE);
    const bool planar = c->LAYOUT == LATHE_PLANAR, folded = c->TAPS_D * c->FOLD_H * c->FOLD_W > 1;
    const bool whole_cells = c->CHANNELS % cell_channels(c) == 0;
    const double each_item = cell * (planar || !whole_cells ? 5 : 3) + 6 +
                             (!folded       ? 0
                              : whole_cells ? 20
                                            : cell * (c->SHUFFLED_INDEX ? 18 : 20));

    /* Memory comes in sectors of 32 bytes and lines of 128, and a run of x seldom starts on either. */
    const double spacing = planar ? (c->GATHER ? c->STRIDE_W : c->SKIP_W) : 1;
    const double row = c->GATHER ? fmin(c->WINDOW_W, (double)task->form.axis[WIDTH].out) : c->WINDOW_W;
    const double run = element * (planar ? row : fmin(cell * (double)stage_cells(c), c->CHANNELS));
    const double sectors = fmin(spacing, 8) + 28 / run, lines = fmin(spacing, 32) + 128 / fmin(run, 128);
    /* Gathered taps overlap, and the core's cache catches some of that. */
    const double repeats = c->GATHER ? sqrt((double)task->form.taps) : 1;

    work->registers += items * (cell + 3 + 2 * c->GATHER);
    work->instructions += stages * items * each_item * c->THREADS;
    work->end_instructions += items * 30 * c->THREADS;
    work->code_instructions += items * (2 * each_item + 30);
    work->cache_bytes += stages * cells * (cell * element * lines + 16);
    work->fetched_bytes += stages * cells * cell * element * sectors / repeats;
    work->stages += stages;
    work->memory_bytes += (double)task->shape.x_bytes;
}
