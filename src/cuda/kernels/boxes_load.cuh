/* The team of boxes.cu that fills the rings: a warp for the weights, and three for x. */
#pragma once

#include "boxes.cuh"

constexpr uint32_t WEIGHTS_THREAD = BOX_WARPS * WARP, X_THREAD = WEIGHTS_THREAD + WARP, X_WARPS = TEAM / WARP - 1;

DEVICE void send_piece(const box_layout &a, Cursor &cursor, uint64_t from, uint32_t bytes) {
    uint64_t *full = &box_header().piece_full[cursor.slot];
    barrier_wait(&box_header().piece_empty[cursor.slot], cursor.lap ^ 1);
    copy_async(shared_memory() + cursor.offset(a.pieces), from, bytes, full, 0, 1);
    barrier_arrive(full);
    cursor.advance(a.pieces);
}

/* The last piece of a job is the terms of its rows. */
template <class S> DEVICE void send_weights(const box_layout &a, const BoxJob &job, Cursor &cursor) {
    const uint32_t count = (job.by_winograd ? WINOGRAD_PIECES : S::pieces) * job.slices;
    const uint64_t first = S::pieces * (job.by_winograd ? a.slices : job.first_slice);
    uint64_t from = a.weights + job.row_tile * a.tile_bytes + first * a.pieces.bytes;
    ROLLED for (uint32_t i = 0; i < count; i++, from += a.pieces.bytes) send_piece(a, cursor, from, a.pieces.bytes);
    const uint32_t terms_bytes = S::rows * sizeof(float2);
    send_piece(a, cursor, a.row_terms + (uint64_t)job.row_tile * terms_bytes, terms_bytes);
}

/* What the copy engine does, for an x that it cannot read. */
DEVICE void gather_box(uint32_t to, const boxed_tensor &x, int4 corner) {
    constexpr uint32_t CELLS = BOX_HALVES / CELL;
    ROLLED for (uint32_t item = threadIdx.x - X_THREAD; item < x.box_rows * CELLS; item += X_WARPS * WARP) {
        uint32_t line = item / CELLS;
        const uint32_t first = corner.x + item % CELLS * CELL, column = corner.y + take(line, x.box_width);
        line += corner.z;
        const bool exists = first < x.size[0] && column < x.size[1] && line < x.size[2];
        const uint64_t from = (((uint64_t)corner.w * x.size[2] + line) * x.size[1] + column) * x.size[0] + first;
        const Cell cell = load_cell(LATHE_F16, false, x.address + 2 * from, 2, exists ? CELL : 0);
        const auto pair = [&](int p) { return cell.word[2 * p] | cell.word[2 * p + 1] << 16; };
        cell_at(swizzled(to + item * CELL_BYTES)) = {pair(0), pair(1), pair(2), pair(3)};
    }
}

DEVICE bool engine_reads_x(const box_layout &a) { return a.x.address % CELL_BYTES == 0; }

/* A planar window has a box for each multiplying warp, which is more than one thread can ask for in time. */
template <class S> constexpr int WINDOW_BOXES = S::is_planar ? BOX_WARPS : 1;
template <class S> constexpr int SENDERS = S::is_planar ? X_WARPS : 1;

template <class S> DEVICE bool is_sender() {
    return threadIdx.x % WARP == 0 && threadIdx.x - X_THREAD < SENDERS<S> * WARP;
}

template <class S> DEVICE int4 corner_of(const box_layout &a, const Tile &tile, int window, int box) {
    return S::is_planar ? int4{2 * tile.corner.x + box * BOX_HALVES, window * SLICE_CHANNELS, 0, (int)tile.image}
                        : int4{window * BOX_HALVES, tile.corner.x - a.pad_x, tile.corner.y - a.pad_y, (int)tile.image};
}

template <class S>
DEVICE void send_window(const box_arguments &given, const Tile &tile, int window, const Cursor &cursor) {
    const box_layout &a = given.layout;
    const uint32_t box_bytes = a.x.box_rows * BOX_ROW_BYTES, to = cursor.offset(a.windows);
    uint64_t *full = &box_header().window_full[cursor.slot];
    barrier_wait(&box_header().window_empty[cursor.slot], cursor.lap ^ 1);
    if (engine_reads_x(a)) {
        const int first = S::is_planar ? (threadIdx.x - X_THREAD) / WARP : 0;
        barrier_expect(full, (WINDOW_BOXES<S> - first + SENDERS<S> - 1) / SENDERS<S> * box_bytes);
        UNROLLED (turn, (WINDOW_BOXES<S> + SENDERS<S> - 1) / SENDERS<S>)
            if (const int box = first + turn * SENDERS<S>; box < WINDOW_BOXES<S>)
                load_box(shared_memory() + to + box * box_bytes, &given.x_boxes, corner_of<S>(a, tile, window, box),
                         full);
        return;
    }
    ROLLED for (int box = 0; box < WINDOW_BOXES<S>; box++)
        gather_box(to + box * box_bytes, a.x, corner_of<S>(a, tile, window, box));
    sync_among(1, X_WARPS * WARP);
    barrier_arrive_if(is_sender<S>(), full);
}

template <class S> DEVICE void load_jobs(const box_arguments &given, bool by_winograd) {
    const box_layout &a = given.layout;
    const bool sends_x = engine_reads_x(a) ? is_sender<S>() : threadIdx.x >= X_THREAD;
    Cursor cursor;
    if (threadIdx.x >= X_THREAD) wait_for_earlier_kernels();
    each_job<S>(a, by_winograd, [&](const BoxJob &job) {
        if (threadIdx.x == WEIGHTS_THREAD) send_weights<S>(a, job, cursor);
        ROLLED for (int sweep = 0; sends_x && sweep <= job.by_winograd; sweep++) {
            ROLLED for (uint32_t slice = 0; slice < job.slices; slice += S::window_slices) {
                send_window<S>(given, job.tile, (job.first_slice + slice) / S::window_slices, cursor);
                cursor.advance(a.windows);
            }
        }
    });
}
