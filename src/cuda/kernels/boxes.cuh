/* What the threads of boxes.cu share: the jobs, and two rings in shared memory, of windows of x and of pieces of the
 * weights. */
#pragma once

#include "form.cuh"

struct BoxHeader {
    uint64_t window_full[MAX_WINDOWS], window_empty[MAX_WINDOWS], piece_full[MAX_PIECES], piece_empty[MAX_PIECES];
    uint32_t overflowed; /* a bit for each of the block's jobs in which Winograd's sums were not all finite */
};
static_assert(sizeof(BoxHeader) <= BOX_ALIGNMENT);

DEVICE BoxHeader &box_header() { return *(BoxHeader *)shared_memory(); }

struct Cursor {
    uint32_t slot = 0, lap = 0;

    DEVICE uint32_t offset(const slots &ring) const { return ring.start + slot * ring.bytes; }

    DEVICE void advance(const slots &ring) {
        if (++slot == ring.count) slot = 0, lap ^= 1;
    }
};

/* The copy engine permutes the cells in each row of a box, so that one cell of eight rows meets all banks. */
DEVICE uint32_t swizzled(uint32_t offset) { return offset ^ (offset / BOX_ROW_BYTES % 8 * CELL_BYTES); }

DEVICE uint4 &cell_at(uint32_t offset) { return *(uint4 *)(shared_memory() + offset); }

struct BoxJob {
    Tile tile;
    uint32_t row_tile, split, first_slice, slices, bit;
    bool by_winograd, is_repeat;
};

/* Every thread calls it. Jobs in which Winograd's way overflowed are done again at the end, by the direct sum. */
template <class S, class Work> DEVICE void each_job(const box_layout &a, bool by_winograd, Work work) {
    ROLLED for (uint32_t repeats = 0;; by_winograd = false) {
        ROLLED for (uint32_t index = blockIdx.x, bit = 1; index < a.jobs; index += gridDim.x, bit <<= 1) {
            if (repeats && !(repeats & bit)) continue;
            uint32_t tile = index;
            const uint32_t row_tile = take(tile, a.row_tiles), split = S::taps > 1 ? 0 : take(tile, a.splits);
            const uint32_t first = split * a.split_slices,
                           slices = S::taps > 1 ? a.slices : min(a.split_slices, a.slices - first);
            work(BoxJob{tile_of(a.grid, tile), row_tile, split, first, slices, bit, by_winograd, repeats != 0});
        }
        if (S::taps == 1 || !by_winograd) return;
        __syncwarp();
        sync_among(0, BOX_THREADS);
        repeats = uniform(box_header().overflowed);
        if (!repeats) return;
    }
}

/* A warp has a line of BOX_LINE positions in each block. They are lines of the image, or for a 1x1 kernel follow each
 * other. A lane has two *places* in each block: neighbours, chosen so that two lanes' cells are never in one bank. If x
 * is planar, all its four places are neighbours. */
template <box_kind KIND, int ROWS, int BLOCKS> struct Shape {
    static constexpr bool is_f32 = KIND >= F32_1X1, is_planar = KIND == F32_PLANAR_1X1;
    static constexpr int rows = ROWS, blocks = BLOCKS, places = 2 * BLOCKS, taps = KIND == F16_3X3 ? 3 : 1;
    static constexpr int window_width = BOX_LINE + taps - 1, window_slices = is_f32 ? 1 : 2;
    static constexpr int pieces = taps > 1 ? DIRECT_PIECES : 1; /* of a slice */
    static constexpr int run = BOX_RUN(KIND);
    using Sums = float[BLOCKS][ROWS / 2];

    DEVICE static uint32_t first_line() { return uniform(threadIdx.x / WARP) * BLOCKS; }

    DEVICE static uint32_t first_column() {
        const uint32_t row = threadIdx.x % WARP / 4;
        return row / 4 * 8 + row % 2 * 4 + (row & 2);
    }

    DEVICE static Point position(const BoxJob &job, uint32_t line, uint32_t column) {
        const Point &corner = job.tile.corner;
        return taps > 1 ? Point{0, (int)(corner.y + line), (int)(corner.x + column)}
                        : Point{0, 0, (int)(corner.x + line * BOX_LINE + column)};
    }

    DEVICE static Point position(const BoxJob &job, int place) {
        return is_planar ? position(job, first_line(), threadIdx.x % WARP / 4 * places + place)
                         : position(job, first_line() + place / 2, first_column() + place % 2);
    }
};
