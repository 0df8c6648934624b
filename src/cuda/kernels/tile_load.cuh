/* The half of tile.cu that fills the stages. Weights are copied as they are. x goes through registers, where it is
 * rounded to f16 and its range is watched, unless an earlier pass has done that. */
#pragma once

#include "tile.cuh"

/* An item is one cell of one pixel of the window. A thread has the same ones in every stage. */
struct Items {
    uint32_t place[MAX_ITEMS]; /* in the stage, and above it in the high half the first channel; NOWHERE if none */
    int pixel[MAX_ITEMS];      /* of x, or -1 for a zero */
};

constexpr uint32_t NOWHERE = 0xffffffff;

DEVICE uint32_t loader_index() { return thread_afresh() - half_threads(); }

/* The same for the whole block, so that a short stage skips the code of the items that it lacks. */
DEVICE bool anyone_has(const window &w, int item) { return item * half_threads() < w.pixels.value * w.cells.value; }

struct Item {
    uint32_t cell, y, x;
    bool exists;
};

DEVICE Item item_of(const window &w, int item) {
    uint32_t high = loader_index() + item * half_threads();
    const bool exists = high < w.pixels.value * w.cells.value;
    const uint32_t low = take(high, w.cells_first ? w.cells : w.pixels);
    uint32_t y = w.cells_first ? high : low;
    const uint32_t x = take(y, w.width);
    return {w.cells_first ? low : high, y, x, exists};
}

DEVICE void place_items(const window &w, Items &items) {
    UNROLLED (i, MAX_ITEMS) {
        Item item = item_of(w, i);
        const uint32_t plane_y = take(item.y, w.planes_h), plane_x = take(item.x, w.planes_w);
        const uint32_t plane = plane_y * w.planes_w.value + plane_x;
        const uint32_t cell = item.cell * w.cell_pitch + plane * w.plane + item.y * w.line + item.x;
        items.place[i] = item.exists ? cell | item.cell * CELL << 16 : NOWHERE;
    }
}

DEVICE void find_pixels(const tile_arguments &a, const Job &job, uint32_t fold, Items &items) {
    const Point origin = input_point(a.x, job.tile.corner, unflatten(fold, a.fold_h, a.fold_w));
    UNROLLED (i, MAX_ITEMS) {
        items.pixel[i] = -1;
        if (!anyone_has(a.window, i)) continue;
        const Item item = item_of(a.window, i);
        const Point at = {origin.z, (int)(origin.y + item.y * a.window.skip_h),
                          (int)(origin.x + item.x * a.window.skip_w)};
        if (item.exists) items.pixel[i] = pixel_at(a.x, at, a.x.pad_mode);
    }
}

/* Waits for the stage to be free, and starts to copy its weights unless that was done ahead. */
DEVICE void open_stage(const tile_arguments &a, const Ring &ring, const Job &job, uint32_t fold, uint32_t chunk,
                       uint32_t &ahead) {
    if (ahead) {
        ahead--;
        return;
    }
    const uint32_t folds = quotient(a.stages, a.chunks), step_bytes = a.halo_taps * a.rows * (STEP_CELLS * CELL_BYTES);
    const uint64_t step = ((uint64_t)job.weight_panel * folds + fold) * a.fold_steps + chunk * a.steps;
    barrier_wait(&header().empty[ring.slot], ring.lap ^ 1);
    copy_async(ring.stage(a) + a.window_bytes, a.weights + step * step_bytes, steps_in(a, chunk) * step_bytes,
               &header().full[ring.slot], loader_index(), half_threads());
}

/* Packed weights need not wait for the kernel before. Returns how many stages have theirs coming. */
DEVICE uint32_t open_ahead(const tile_arguments &a) {
    const Job job = job_of(a, blockIdx.x);
    const uint32_t count = min(a.ring, job.end_stage - job.first_stage);
    ROLLED for (Ring ring; ring.slot < count; ring.slot++) {
        uint32_t fold = job.first_stage + ring.slot, none = 0;
        const uint32_t chunk = take(fold, a.chunks);
        open_stage(a, ring, job, fold, chunk, none);
    }
    return count;
}

struct Guard {
    int shift;     /* x is scaled by this power of two */
    float largest; /* that this thread has met in this job */
};

/* Cells are whole or empty unless the channels end inside one. */
enum { RAGGED_CELLS, WHOLE_CELLS, WIDE_CELLS };

/* The loads of x start before the wait for the stage, so a full ring hides them. */
template <bool IS_F32, int CELLS>
DEVICE void fill_stage_with(const tile_arguments &a, const Ring &ring, const Job &job, uint32_t fold, uint32_t chunk,
                            const Items &items, Guard &guard, uint32_t &ahead) {
    constexpr int SIZE = IS_F32 ? LATHE_F32 : LATHE_BF16;
    constexpr bool WIDE = CELLS == WIDE_CELLS;
    const uint32_t first = chunk * a.window.cells.value * CELL;
    const uint64_t address = first_channel(a.x, job.tile.image, job.tile.group) + first * a.x.channel;
    Cell cells[MAX_ITEMS] = {};
    UNROLLED (i, MAX_ITEMS) {
        if (!anyone_has(a.window, i)) continue;
        const uint32_t channel = afresh(items.place[i]) >> 16;
        const uint64_t from = address + channel * a.x.channel + (uint32_t)items.pixel[i] * a.x.pixel;
        const int count = items.pixel[i] < 0 ? 0 : a.x.channels - first - channel;
        if (count > 0) cells[i] = load_cell(SIZE, WIDE, from, a.x.channel, CELLS == RAGGED_CELLS ? count : CELL);
    }
    open_stage(a, ring, job, fold, chunk, ahead);
    UNROLLED (i, MAX_ITEMS) {
        if (items.place[i] == NOWHERE) continue;
        const uint32_t *word = cells[i].word;
        uint4 &to = ((uint4 *)ring.stage(a))[afresh(items.place[i]) & 0xffff];
        if (!IS_F32 && a.x.type == LATHE_F16) {
            const auto pair = [&](int p) { return WIDE ? word[p] : word[2 * p] | word[2 * p + 1] << 16; };
            to = {pair(0), pair(1), pair(2), pair(3)};
            continue;
        }
        Values values = values_of(SIZE, WIDE, cells[i]);
        guard.largest = largest_of(values, guard.largest);
        UNROLLED (j, CELL) values.of[j] *= power_of_two(guard.shift);
        to = f16_cell(values);
    }
    publish_shared_stores();
}

template <bool IS_F32, class... Rest> DEVICE void fill_stage(const tile_arguments &a, Rest &...rest) {
    if (a.x.wide)
        fill_stage_with<IS_F32, WIDE_CELLS>(a, rest...);
    else if (a.x.channels % CELL)
        fill_stage_with<IS_F32, RAGGED_CELLS>(a, rest...);
    else
        fill_stage_with<IS_F32, WHOLE_CELLS>(a, rest...);
}

/* The range guard. If f16 could not hold the largest magnitude under the tile, or lost bits of it, returns the scale
 * with which the job must be done again. */
DEVICE int shift_needed(float own_largest, uint32_t &turn) {
    uint32_t *of_warps = header().largest[turn ^= 1];
    const uint32_t lane = threadIdx.x % WARP, of_warp = __reduce_max_sync(ALL_LANES, __float_as_uint(own_largest));
    if (lane == 0) of_warps[loader_index() / WARP] = of_warp;
    sync_among(LOADERS, half_threads());
    const float largest = __uint_as_float(__reduce_max_sync(ALL_LANES, of_warps[lane & (half_threads() / WARP - 1)]));
    return largest > 65504 || (largest < 0x1p-9F && largest != 0) ? shift_for(largest) : 0;
}

DEVICE void convert_jobs(const tile_arguments &a) {
    Ring ring;
    Items items;
    Guard guard = {};
    uint32_t ahead = open_ahead(a);
    place_items(a.window, items);
    for (uint32_t index = blockIdx.x, turn = 0; index < a.jobs; index += guard.shift ? 0 : gridDim.x) {
        const Job job = job_of(a, index);
        guard.largest = 0;
        for (uint32_t stage = job.first_stage; stage < job.end_stage; stage++) {
            uint32_t fold = stage;
            const uint32_t chunk = take(fold, a.chunks);
            if (chunk == 0 || stage == job.first_stage) find_pixels(a, job, fold, items);
            if (ahead) wait_for_earlier_kernels(); /* as late as can be, after all the arithmetic on indices */
            if (a.x.type == LATHE_F32)
                fill_stage<true>(a, ring, job, fold, chunk, items, guard, ahead);
            else
                fill_stage<false>(a, ring, job, fold, chunk, items, guard, ahead);
            if (stage + 1 == job.end_stage) {
                const float unscale = power_of_two(-guard.shift);
                guard.shift = guard.shift || a.x.type == LATHE_F16 ? 0 : shift_needed(guard.largest, turn);
                if (loader_index() == 0) header().unscale[ring.slot] = guard.shift ? 0 : unscale;
            }
            ring.pass_on(a, header().full);
        }
    }
}

DEVICE void copy_jobs(const tile_arguments &a) {
    Ring ring;
    uint32_t none = 0;
    const uint32_t step_bytes = a.window.cell_pitch * (STEP_CELLS * CELL_BYTES);
    wait_for_earlier_kernels();
    for (uint32_t index = blockIdx.x; index < a.jobs; index += gridDim.x) {
        const Job job = job_of(a, index);
        for (uint32_t stage = job.first_stage; stage < job.end_stage; stage++) {
            const uint64_t step = (uint64_t)job.panel * a.fold_steps + stage * a.steps;
            open_stage(a, ring, job, 0, stage, none);
            copy_async(ring.stage(a), a.panels + step * step_bytes, steps_in(a, stage) * step_bytes,
                       &header().full[ring.slot], loader_index(), half_threads());
            if (loader_index() == 0) header().unscale[ring.slot] = 1;
            ring.pass_on(a, header().full);
        }
    }
}
