/* The threads of tile.cu that fill the stages. Weights are copied as they are. x goes through registers, where it is
 * rounded to f16 and its range is watched, unless an earlier pass has done that. */
#pragma once

#include "tile.cuh"

DEVICE uint32_t loader_index(const tile_arguments &a) { return thread_afresh() - a.team_threads; }

/* ---- Weights ---- */

/* Waits for the stage to be free, and starts to copy its weights. */
DEVICE void open_stage(const tile_arguments &a, const Ring &ring, const Stage &stage) {
    barrier_wait(&header().empty[ring.slot], ring.lap ^ 1);
    copy_async(ring.stage(a) + a.window_bytes, stage.weights, stage.steps(a) * a.step_bytes, &header().full[ring.slot],
               loader_index(a), a.loader_threads);
}

/* Packed weights need not wait for the kernel before. Returns how many stages it has opened. */
DEVICE uint32_t open_ahead(const tile_arguments &a) {
    Ring ring;
    ROLLED for (Stage stage(header().jobs[0]); stage.left && ring.slot < a.ring; stage.advance(a), ring.slot++)
        open_stage(a, ring, stage);
    return ring.slot;
}

/* ---- Where x comes from and goes to ---- */

/* An item is one cell of one pixel of the window. A thread has the same ones in every stage. */
struct Items {
    uint32_t place[MAX_ITEMS];  /* in the stage, and in the high half the first channel; NOWHERE if there is none */
    uint32_t offset[MAX_ITEMS]; /* in x, in elements; NOWHERE for a zero */
    bool are_inner;             /* the offsets are from the corner of any window that meets no padding */
};

constexpr uint32_t NOWHERE = 0xffffffff;

struct Item {
    uint32_t cell, y, x;
    bool exists;
};

DEVICE Item item_of(const tile_arguments &a, int item) {
    const window &w = a.window;
    uint32_t high = loader_index(a) + item * a.loader_threads;
    const bool exists = high < w.items;
    const uint32_t low = take(high, w.inner);
    uint32_t y = w.cells_first ? high : low;
    const uint32_t x = take(y, w.width);
    return {w.cells_first ? low : high, y, x, exists};
}

DEVICE void place_items(const tile_arguments &a, Items &items) {
    const window &w = a.window;
    UNROLLED (i, MAX_ITEMS) {
        Item item = item_of(a, i);
        const uint32_t pixel = item.y * w.skip_h * a.x.size[2] + item.x * w.skip_w;
        items.offset[i] = item.cell * CELL * a.channel_elements + pixel * a.pixel_elements;
        const uint32_t plane_y = take(item.y, w.planes_h), plane_x = take(item.x, w.planes_w);
        const uint32_t plane = plane_y * w.planes_w.value + plane_x;
        const uint32_t cell = item.cell * w.cell_pitch + plane * w.plane + item.y * w.line + item.x;
        items.place[i] = item.exists ? cell | item.cell * CELL << 16 : NOWHERE;
    }
    items.are_inner = true;
}

template <bool ZEROS> DEVICE void find_offsets(const tile_arguments &a, Point origin, Items &items) {
    UNROLLED (i, MAX_ITEMS) {
        const Item item = item_of(a, i);
        const Point at = {origin.z, (int)(origin.y + item.y * a.window.skip_h),
                          (int)(origin.x + item.x * a.window.skip_w)};
        const int pixel = pixel_at(a.x, at, ZEROS ? LATHE_PAD_ZEROS : a.x.pad_mode);
        items.offset[i] = pixel < 0 ? NOWHERE : item.cell * CELL * a.channel_elements + pixel * a.pixel_elements;
    }
}

/* Readies the items for one fold of a job, and returns the address that their offsets are from. */
DEVICE uint64_t aim(const tile_arguments &a, const Job &job, uint32_t fold, Items &items) {
    const Point origin = input_point(a.x, job.corner, unflatten(fold, a.fold_h, a.fold_w));
    const bool is_inner = within(origin, a.window.inner_origins);
    if (!is_inner || !items.are_inner) {
        if (is_inner || a.x.pad_mode == LATHE_PAD_ZEROS)
            find_offsets<true>(a, is_inner ? Point{} : origin, items);
        else
            find_offsets<false>(a, origin, items);
    }
    items.are_inner = is_inner;
    return job.x + (is_inner ? (uint32_t)flatten(origin, a.x.size) * a.x.pixel : 0);
}

/* ---- One stage of x ---- */

struct Loader {
    Ring ring;
    Items items;
    uint32_t ahead; /* stages that are open already */
    int shift;      /* x is scaled by this power of two */
    float largest;  /* that this thread has met in this job */
};

/* Cells are whole or empty unless the channels end inside one. */
enum { RAGGED_CELLS, WHOLE_CELLS, WIDE_CELLS };

template <int TYPE, int CELLS>
DEVICE Cell load_item(const tile_arguments &a, uint64_t x, uint32_t channels, uint32_t place, uint32_t offset) {
    constexpr int SIZE = TYPE == LATHE_F32 ? 4 : 2;
    const bool exists = offset != NOWHERE && place < channels << 16;
    uint64_t from = x + (uint64_t)offset * SIZE;
    Cell cell = {};
    if (CELLS == WIDE_CELLS)
        UNROLLED (half, SIZE / 2) load_if<CELL_BYTES>(exists, from + half * CELL_BYTES, cell.word + 4 * half);
    else
        UNROLLED (j, CELL) {
            load_if<SIZE>(exists && (CELLS == WHOLE_CELLS || (place >> 16) + j < channels), from, cell.word + j);
            from += a.x.channel;
        }
    return cell;
}

/* The loads start before the wait for the stage, so a full ring hides them. The code for bf16 takes f16 too. */
template <int TYPE, int CELLS>
DEVICE void fill_stage(const tile_arguments &a, const Stage &stage, uint64_t x, Loader &own) {
    constexpr bool WIDE = CELLS == WIDE_CELLS;
    const uint32_t first = stage.chunk * a.steps * (STEP_CELLS * CELL), channels = min(a.x.channels - first, 0x7fffU);
    Cell cells[MAX_ITEMS];
    UNROLLED (i, MAX_ITEMS) {
        if (i && i >= (int)a.thread_items) break;
        cells[i] = load_item<TYPE, CELLS>(a, x, channels, afresh(own.items.place[i]), afresh(own.items.offset[i]));
    }
    if (own.ahead)
        own.ahead--;
    else
        open_stage(a, own.ring, stage);
    UNROLLED (i, MAX_ITEMS) {
        if (i && i >= (int)a.thread_items) break;
        const uint32_t *word = cells[i].word, place = afresh(own.items.place[i]);
        uint4 converted;
        if (TYPE == LATHE_F16 || (TYPE == LATHE_BF16 && a.x.type == LATHE_F16)) {
            const auto pair = [&](int p) { return WIDE ? word[p] : word[2 * p] | word[2 * p + 1] << 16; };
            converted = {pair(0), pair(1), pair(2), pair(3)};
        } else {
            Values values = values_of(TYPE, WIDE, cells[i]);
            own.largest = fmaxf(own.largest, largest_of(values, 0));
            UNROLLED (j, CELL) values.of[j] *= power_of_two(own.shift);
            converted = f16_cell(values);
        }
        if (place != NOWHERE) ((uint4 *)own.ring.stage(a))[place & 0xffff] = converted;
    }
    publish_shared_stores();
}

template <int TYPE> DEVICE void fill_any_cells(const tile_arguments &a, const Stage &stage, uint64_t x, Loader &own) {
    if (a.x.wide)
        fill_stage<TYPE, WIDE_CELLS>(a, stage, x, own);
    else if (a.x.channels % CELL)
        fill_stage<TYPE, RAGGED_CELLS>(a, stage, x, own);
    else
        fill_stage<TYPE, WHOLE_CELLS>(a, stage, x, own);
}

DEVICE void fill_any_stage(const tile_arguments &a, const Stage &stage, uint64_t x, Loader &own) {
    if (a.x.type == LATHE_F32)
        fill_any_cells<LATHE_F32>(a, stage, x, own);
    else
        fill_any_cells<LATHE_BF16>(a, stage, x, own);
}

/* The range guard. If f16 could not hold the largest magnitude under the tile, or lost bits of it, returns the scale
 * with which the job must be done again. */
DEVICE int shift_needed(const tile_arguments &a, float own_largest, uint32_t &turn) {
    uint32_t *of_warps = header().largest[turn ^= 1];
    const uint32_t lane = threadIdx.x % WARP, of_warp = __reduce_max_sync(ALL_LANES, __float_as_uint(own_largest));
    if (lane == 0) of_warps[loader_index(a) / WARP] = of_warp;
    sync_among(LOADERS, a.loader_threads);
    const float largest =
        __uint_as_float(__reduce_max_sync(ALL_LANES, of_warps[min(lane, a.loader_threads / WARP - 1)]));
    return largest > 65504 || (largest < 0x1p-9F && largest != 0) ? shift_for(largest) : 0;
}

/* ---- All jobs ---- */

template <auto FILL> DEVICE void convert_jobs(const tile_arguments &a, Loader &own) {
    uint32_t turn = 0;
    ROLLED for (const Job *job = header().jobs; job->stages; job += own.shift == 0) {
        Stage stage(*job);
        own.largest = 0;
        ROLLED do {
            uint64_t x = aim(a, *job, stage.fold, own.items) + stage.chunk * a.chunk_bytes;
            if (own.ahead) wait_for_earlier_kernels(); /* as late as can be, after all the arithmetic on indices */
            ROLLED do {
                FILL(a, stage, x, own);
                stage.advance(a);
                x += a.chunk_bytes;
                if (!stage.left) {
                    const float unscale = power_of_two(-own.shift);
                    own.shift = own.shift || a.x.type == LATHE_F16 ? 0 : shift_needed(a, own.largest, turn);
                    if (loader_index(a) == 0) header().unscale[own.ring.slot] = own.shift ? 0 : unscale;
                }
                own.ring.pass_on(a, header().full);
            }
            while (stage.left && stage.chunk)
                ;
        }
        while (stage.left)
            ;
    }
}

/* The two usual kinds of x have loops of their own. */
DEVICE void convert_jobs(const tile_arguments &a) {
    Loader own = {};
    place_items(a, own.items);
    wait_for_header();
    own.ahead = open_ahead(a);
    if (a.x.type == LATHE_F32 && !a.x.wide && a.x.channels % CELL == 0)
        convert_jobs<fill_stage<LATHE_F32, WHOLE_CELLS>>(a, own);
    else if (a.x.type == LATHE_F16 && a.x.wide)
        convert_jobs<fill_stage<LATHE_F16, WIDE_CELLS>>(a, own);
    else
        convert_jobs<fill_any_stage>(a, own);
}

DEVICE void copy_panel(const tile_arguments &a, const Ring &ring, const Stage &stage, uint64_t x) {
    copy_async(ring.stage(a), x, stage.steps(a) * a.panel_step_bytes, &header().full[ring.slot], loader_index(a),
               a.loader_threads);
    if (loader_index(a) == 0) header().unscale[ring.slot] = 1;
}

DEVICE void copy_jobs(const tile_arguments &a) {
    Ring ring;
    wait_for_header();
    wait_for_earlier_kernels();
    ROLLED for (const Job *job = header().jobs; job->stages; job++) {
        uint64_t x = job->x;
        ROLLED for (Stage stage(*job); stage.left; stage.advance(a), x += a.steps * a.panel_step_bytes) {
            open_stage(a, ring, stage);
            copy_panel(a, ring, stage, x);
            ring.pass_on(a, header().full);
        }
    }
}
