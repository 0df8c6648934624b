/* Any convolution or matmul in f32, without matrix cores: what precision=exact runs. A thread block gathers a few cells
 * of terms for its rows and its positions into shared memory, and each thread multiplies a patch of both. The next
 * cells are on their way meanwhile. */
#include "matrix.cuh"

struct Position {
    uint32_t image;
    Point at;
    bool exists;
};

/* Positions count on through the images. */
DEVICE Position position_of(const gather_arguments &a, uint32_t index) {
    const bool exists = index < a.all_positions;
    const uint32_t in_image = take(index, a.positions);
    return {index, unflatten(in_image, a.height, a.width), exists};
}

DEVICE Cell gather_x(const gather_arguments &a, const Position &position, uint32_t group, uint32_t tap, uint32_t first,
                     bool is_wanted) {
    const int pixel = pixel_at(a.x, input_point(a.x, position.at, unflatten(tap, a.taps_h, a.taps_w)), a.x.pad_mode);
    const uint64_t from = first_channel(a.x, position.image, group) + first * a.x.channel + (uint32_t)pixel * a.x.pixel;
    return load_cell(a.x.type, a.x.wide, from, a.x.channel,
                     is_wanted && position.exists && pixel >= 0 ? a.x.channels - first : 0);
}

template <bool IS_MATMUL>
DEVICE Values gather_w(const gather_arguments &a, uint32_t group, uint32_t row, uint32_t tap, uint32_t first,
                       bool is_wanted) {
    if (!is_wanted || row >= (uint32_t)a.y.rows) return {};
    if (IS_MATMUL) return matrix_values(a.w, group, row, first / CELL);
    const uint64_t term = 1 + first * a.taps + tap, from = a.weights + (term * a.all_rows + group * a.y.rows + row) * 4;
    return values_of(LATHE_F32, false,
                     load_cell(LATHE_F32, false, from, 4LL * a.taps * a.all_rows, a.x.channels - first));
}

/* A thread's lines come in fours, so that a warp reads shared memory 16 bytes at a time. */
DEVICE uint32_t line_of(uint32_t thread, int own) { return own / 4 * (4 * GATHER_SIDE) + thread * 4 + own % 4; }

template <int COUNT> DEVICE void read_lines(const float *term, uint32_t thread, float *values) {
    UNROLLED (i, COUNT / 4) {
        const float4 four = *(const float4 *)(term + line_of(thread, 4 * i));
        values[4 * i] = four.x, values[4 * i + 1] = four.y, values[4 * i + 2] = four.z, values[4 * i + 3] = four.w;
    }
}

struct Corner {
    uint32_t row, split, position, group;
};

/* Neighbouring threads take what is adjacent in y. */
template <int ROWS, int POSITIONS, bool PLANAR>
DEVICE void write_tile(const gather_arguments &a, const Corner &corner, const float (*tile)[POSITIONS + 1]) {
    constexpr uint32_t INNER = PLANAR ? POSITIONS : ROWS, OUTER = PLANAR ? ROWS : POSITIONS;
    ROLLED for (uint32_t outer = threadIdx.x / INNER; outer < OUTER; outer += PASS_THREADS / INNER) {
        const uint32_t row = PLANAR ? outer : threadIdx.x % INNER, line = PLANAR ? threadIdx.x % INNER : outer;
        const Position position = position_of(a, corner.position + line);
        int64_t element;
        if (find_output(a.y, corner.row + row, position.at, element) && position.exists)
            write_one(a.y,
                      corner.split * a.split_elements + position.image * a.y.image + corner.group * a.y.group + element,
                      tile[row][line]);
    }
}

template <int OWN_ROWS, int OWN_POSITIONS, bool IS_MATMUL> DEVICE void gather(const gather_arguments &a) {
    constexpr int ROWS = OWN_ROWS * GATHER_SIDE, POSITIONS = OWN_POSITIONS * GATHER_SIDE;
    constexpr int CELLS = PASS_THREADS / POSITIONS, TERMS = CELLS * CELL;
    static_assert(ROWS <= POSITIONS && 2 * TERMS * (ROWS + POSITIONS) <= GATHER_SHARED_VALUES(ROWS));
    struct Stage {
        float x[TERMS][POSITIONS], w[TERMS][ROWS];
    } *stages = (Stage *)shared_memory();
    let_next_kernel_start();
    Corner corner = {0, 0, 0, blockIdx.x};
    corner.row = take(corner.group, a.row_tiles) * ROWS;
    corner.split = take(corner.group, a.splits);
    corner.position = take(corner.group, a.tiles) * POSITIONS;
    const uint32_t line = threadIdx.x % POSITIONS, own_cell = threadIdx.x / POSITIONS;
    const uint32_t across = threadIdx.x % GATHER_SIDE, down = threadIdx.x / GATHER_SIDE;
    const uint32_t first_cell = corner.split * a.split_cells, end = min(first_cell + a.split_cells, a.cells);
    const Position position = position_of(a, corner.position + line);
    wait_for_earlier_kernels();
    float sums[OWN_ROWS][OWN_POSITIONS] = {};
    ROLLED for (uint32_t cell = first_cell, turn = 0;; cell += CELLS, turn ^= 1) {
        uint32_t tap = cell + own_cell;
        const bool is_wanted = tap < end;
        const uint32_t first = take(tap, a.tap_cells) * CELL;
        const Cell x = gather_x(a, position, corner.group, tap, first, is_wanted);
        const Values w = gather_w<IS_MATMUL>(a, corner.group, corner.row + line, tap, first, is_wanted && line < ROWS);
        if (cell > first_cell)
            UNROLLED (term, TERMS) {
                float inputs[OWN_POSITIONS], weights[OWN_ROWS];
                read_lines<OWN_POSITIONS>(stages[turn ^ 1].x[term], across, inputs);
                read_lines<OWN_ROWS>(stages[turn ^ 1].w[term], down, weights);
                UNROLLED (r, OWN_ROWS)
                    UNROLLED (p, OWN_POSITIONS) sums[r][p] = fmaf(weights[r], inputs[p], sums[r][p]);
            }
        if (cell >= end) break;
        const Values inputs = values_of(a.x.type, a.x.wide, x);
        UNROLLED (j, CELL) {
            stages[turn].x[own_cell * CELL + j][line] = inputs.of[j];
            if (line < ROWS) stages[turn].w[own_cell * CELL + j][line] = w.of[j];
        }
        __syncthreads();
    }
    __syncthreads();
    const auto tile = (float(*)[POSITIONS + 1]) shared_memory();
    UNROLLED (r, OWN_ROWS) {
        const uint32_t row = corner.row + line_of(down, r);
        float bias = 0;
        if (!corner.split && row < (uint32_t)a.y.rows)
            bias = IS_MATMUL ? bias_of(a.w, row) : global<float>(a.weights + (corner.group * a.y.rows + row) * 4ULL);
        UNROLLED (p, OWN_POSITIONS) tile[line_of(down, r)][line_of(across, p)] = sums[r][p] + bias;
    }
    __syncthreads();
    if (a.planar)
        write_tile<ROWS, POSITIONS, true>(a, corner, tile);
    else
        write_tile<ROWS, POSITIONS, false>(a, corner, tile);
}

#define GATHER(kind, is_matmul, rows, positions)                                                                       \
    KERNEL __launch_bounds__(PASS_THREADS, 2) gather_##kind##_##rows##x##positions(GIVEN(gather_arguments) a) {        \
        gather<(rows) / GATHER_SIDE, (positions) / GATHER_SIDE, is_matmul>(a);                                         \
    }
#define GATHERS(rows, positions) GATHER(conv, false, rows, positions) GATHER(matmul, true, rows, positions)

GATHERS(128, 128) GATHERS(64, 128) GATHERS(64, 64)
