/* A matmul whose work is reading w: a few rows of x, called tokens, against every row of w. */
#include "matrix.cuh"

struct Share {
    uint32_t index, first_token, group;
};

template <int TOKENS> DEVICE Share share_of(const matvec_arguments &a) {
    uint32_t group = blockIdx.x;
    const uint32_t first_token = take(group, a.token_groups) * TOKENS, index = take(group, a.shares);
    return {index, first_token, group};
}

DEVICE Cell load_x(const matvec_arguments &a, bool wide, const Share &share, uint32_t token, uint32_t cell) {
    token += share.first_token;
    const uint64_t address = first_channel(a.x, 0, share.group) + token * a.x.pixel + cell * CELL * a.x.channel;
    return load_cell(a.x.type, wide, address, a.x.channel,
                     token < (uint32_t)a.x.size[2] ? a.x.channels - cell * CELL : 0);
}

DEVICE void write_sum(const matvec_arguments &a, const Share &share, uint32_t token, uint32_t row, float sum) {
    token += share.first_token;
    if (row < (uint32_t)a.w.rows && token < (uint32_t)a.x.size[2])
        write_one(a.y, share.group * a.y.group + token * a.y.pixel + row, sum);
}

/* ---- On the caller's bytes, in f32: a warp for each row ---- */

template <int TOKENS>
DEVICE void add_cell(const matvec_arguments &a, bool wide, const Share &share, uint32_t cell, const Values &w,
                     float *sums) {
    UNROLLED (token, TOKENS) {
        const Values x = values_of(a.x.type, wide, load_x(a, wide, share, token, cell));
        UNROLLED (j, CELL) sums[token] = fmaf(w.of[j], x.of[j], sums[token]);
    }
}

template <int TOKENS> DEVICE void stored(const matvec_arguments &a) {
    let_next_kernel_start();
    const Share share = share_of<TOKENS>(a);
    const uint32_t lane = threadIdx.x % WARP, row = share.index * (blockDim.x / WARP) + threadIdx.x / WARP;
    const uint32_t cells = (a.w.length + CELL - 1) / CELL;
    wait_for_earlier_kernels();
    if (row >= (uint32_t)a.w.rows) return;
    float sums[TOKENS] = {};
    if (a.w.wide && a.x.wide) {
        ROLLED for (uint32_t first = lane; first < cells; first += MATVEC_DEPTH * WARP) {
            Cell w[MATVEC_DEPTH];
            UNROLLED (d, MATVEC_DEPTH) w[d] = stored_dense_cell(a.w, true, share.group, row, first + d * WARP);
            UNROLLED (d, MATVEC_DEPTH)
                add_cell<TOKENS>(a, true, share, first + d * WARP, values_of(a.w.type, true, w[d]), sums);
        }
    } else {
        ROLLED for (uint32_t cell = lane; cell < cells; cell += WARP)
            add_cell<TOKENS>(a, a.x.wide, share, cell, matrix_values(a.w, share.group, row, cell), sums);
    }
    float own = 0;
    UNROLLED (token, TOKENS) {
        UNROLLED (bit, 5) sums[token] += __shfl_xor_sync(ALL_LANES, sums[token], 1 << bit);
        if (lane == token) own = sums[token];
    }
    if (lane < TOKENS) write_sum(a, share, lane, row, own + bias_of(a.w, row));
}

KERNEL matvec_stored_1(GIVEN(matvec_arguments) a) { stored<1>(a); }
KERNEL matvec_stored_4(GIVEN(matvec_arguments) a) { stored<MATVEC_TOKENS>(a); }

/* ---- On packed blocks, with x rounded to eight bits ----
 *
 * The kernel starts while the layers before it run. It has its first weights in registers, and more on their way to the
 * cache, by the time that x exists. */

struct Codes {
    uint2 *cells; /* [token][cell] */
    uint2 *terms; /* [token][block]: the scale, and the sum of each half's codes in 16 bits */
    float *sums;  /* [task][token][row] */
};

/* Four lanes share a block. */
DEVICE void round_cell(const Values &x, uint32_t item, bool exists, const Codes &codes) {
    uint32_t largest = __float_as_uint(1e-36F); /* by the bits, so that a NaN wins, and reaches the sums as the scale */
    UNROLLED (j, CELL) largest = max(largest, __float_as_uint(x.of[j]) & 0x7fffffff);
    UNROLLED (bit, 2) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, 1 << bit));
    const float scale = __uint_as_float(largest) * (1.0F / 127),
                gain = __fdividef(127.0F / 4, __uint_as_float(largest) / 4);
    uint32_t word[2] = {};
    /* Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits. */
    UNROLLED (j, CELL) word[j / 4] |= (__float_as_uint(fmaf(x.of[j], gain, 12582912.0F)) & 255) << j % 4 * 8;
    int sum = __dp4a((int)word[0], 0x01010101, __dp4a((int)word[1], 0x01010101, 0));
    sum += __shfl_xor_sync(ALL_LANES, sum, 1);
    const int second_half = __shfl_xor_sync(ALL_LANES, sum, 2);
    if (!exists) return;
    codes.cells[item] = {word[0], word[1]};
    if (item % BLOCK_CELLS == 0)
        codes.terms[item / BLOCK_CELLS] = {__float_as_uint(scale), (sum & 0xffffU) | (uint32_t)second_half << 16};
}

template <int TOKENS, int AT_ONCE>
DEVICE void round_x(const matvec_arguments &a, bool wide, const Share &share, const Codes &codes) {
    const uint32_t items = TOKENS * a.token_cells.value;
    ROLLED for (uint32_t first = threadIdx.x; first - threadIdx.x % WARP < items; first += AT_ONCE * blockDim.x) {
        Cell cells[AT_ONCE];
        UNROLLED (i, AT_ONCE) {
            uint32_t token = first + i * blockDim.x;
            const uint32_t cell = TOKENS > 1 ? take(token, a.token_cells) : token;
            cells[i] = load_x(a, wide, share, TOKENS > 1 ? token : 0, cell);
        }
        UNROLLED (i, AT_ONCE) {
            const uint32_t item = first + i * blockDim.x;
            if (item - threadIdx.x % WARP < items)
                round_cell(values_of(a.x.type, wide, cells[i]), item, item < items, codes);
        }
    }
}

template <int TYPE> DEVICE float block_sum(const Block &w, const Codes &codes, uint32_t block) {
    const uint2 terms = codes.terms[block];
    const int totals[2] = {(int16_t)terms.y, (int)terms.y >> 16};
    int dots[2];
    UNROLLED (half, 2) {
        const uint4 four = ((const uint4 *)codes.cells)[2 * block + half];
        const uint32_t x[4] = {four.x, four.y, four.z, four.w};
        dots[half] = -code_of_zero(TYPE) * totals[half];
        UNROLLED (word, 4) dots[half] = __dp4a((int)code_word(TYPE, w, half, word), (int)x[word], dots[half]);
    }
    float sum = TYPE == LATHE_Q6_K ? scale_of(TYPE, w, 0) * (float)dots[0] + scale_of(TYPE, w, 1) * (float)dots[1]
                                   : scale_of(TYPE, w, 0) * (float)(dots[0] + dots[1]);
    if (TYPE == LATHE_Q4_K) sum -= offset_of(TYPE, w) * (float)(totals[0] + totals[1]);
    return sum * __uint_as_float(terms.x);
}

/* Some units of one band, which a warp has in flight together. */
struct Task {
    uint32_t in_band, in_share, steps;
};

DEVICE Task task_of(const matvec_arguments &a, uint32_t index, uint32_t count) {
    uint32_t band = index;
    const uint32_t first = take(band, a.band_tasks) * a.steps;
    return {first, band * a.w.units + first, index < count ? min(a.steps, a.w.units - first) : 0};
}

template <int TYPE> DEVICE void prefetch_units(const matrix &w, uint64_t first, uint32_t count) {
    constexpr uint32_t PIECE = 16;
    for (uint32_t done = threadIdx.x / WARP * PIECE; threadIdx.x % WARP == 0 && done < count;
         done += blockDim.x / WARP * PIECE) {
        const uint64_t slot = (first + done) * UNIT_SLOTS;
        const uint32_t slots = min(PIECE, count - done) * UNIT_SLOTS;
        prefetch(w.address + slot * 16, slots * 16);
        prefetch(w.scales + slot * scale_bytes(TYPE), slots * scale_bytes(TYPE));
        if (high_bytes(TYPE)) prefetch(w.high + slot * high_bytes(TYPE), slots * high_bytes(TYPE));
    }
}

template <int TYPE, int TOKENS> DEVICE void dot(const matvec_arguments &a) {
    let_next_kernel_start();
    const Share share = share_of<TOKENS>(a);
    const uint32_t lane = threadIdx.x % WARP, warps = blockDim.x / WARP,
                   token_blocks = a.token_cells.value / BLOCK_CELLS;
    const uint32_t first_band = share.index * a.share_bands + min(share.index, a.larger_shares);
    const uint32_t bands = a.share_bands + (share.index < a.larger_shares), tasks = bands * a.band_tasks.value;
    const uint64_t first_unit = ((uint64_t)share.group * a.w.bands + first_band) * a.w.units;
    Codes codes = {(uint2 *)shared_memory()};
    codes.terms = codes.cells + TOKENS * a.token_cells.value;
    codes.sums = (float *)(codes.terms + TOKENS * token_blocks);

    Block blocks[MATVEC_DEPTH] = {};
    Task task = task_of(a, threadIdx.x / WARP, tasks);
    UNROLLED (d, MATVEC_DEPTH)
        if (d < task.steps) blocks[d] = load_block(a.w, TYPE, first_unit + task.in_share + d, lane);
    const uint32_t loaded = task_of(a, min(warps, tasks), 0).in_share;
    prefetch_units<TYPE>(a.w, first_unit + loaded, min(a.prefetch_units, bands * a.w.units - loaded));
    const auto row_of = [&](uint32_t output) {
        return (first_band + output / (TOKENS * BAND_ROWS)) * BAND_ROWS + output % BAND_ROWS;
    };
    const uint32_t outputs = bands * TOKENS * BAND_ROWS;
    float bias = threadIdx.x < outputs ? bias_of(a.w, row_of(threadIdx.x)) : 0;

    wait_for_earlier_kernels();
    if (a.x.wide)
        round_x<TOKENS, TYPE == LATHE_Q8_0 ? 1 : 2>(a, true, share, codes);
    else
        round_x<TOKENS, 1>(a, false, share, codes);
    __syncthreads();

    ROLLED for (uint32_t index = threadIdx.x / WARP; index < tasks; index += warps) {
        const Task next = task_of(a, index + warps, tasks);
        float sums[TOKENS] = {};
        UNROLLED (d, MATVEC_DEPTH)
            if (d < task.steps)
                UNROLLED (token, TOKENS)
                    sums[token] += block_sum<TYPE>(
                        blocks[d], codes, token * token_blocks + (task.in_band + d) * UNIT_BLOCKS + lane % UNIT_BLOCKS);
        UNROLLED (d, MATVEC_DEPTH)
            if (d < next.steps) blocks[d] = load_block(a.w, TYPE, first_unit + next.in_share + d, lane);
        UNROLLED (token, TOKENS) {
            UNROLLED (bit, 2) sums[token] += __shfl_xor_sync(ALL_LANES, sums[token], 1 << bit);
            if (lane % UNIT_BLOCKS == 0)
                codes.sums[(index * TOKENS + token) * BAND_ROWS + lane / UNIT_BLOCKS] = sums[token];
        }
        task = next;
    }
    __syncthreads();

    ROLLED for (uint32_t output = threadIdx.x; output < outputs; output += blockDim.x) {
        constexpr uint32_t EACH = TOKENS * BAND_ROWS;
        const float *parts = codes.sums + output / EACH * a.band_tasks.value * EACH + output % EACH;
        float sum = output == threadIdx.x ? bias : bias_of(a.w, row_of(output));
#pragma unroll 4
        for (uint32_t part = 0; part < a.band_tasks.value; part++) sum += parts[part * EACH];
        write_sum(a, share, output / BAND_ROWS % TOKENS, row_of(output), sum);
    }
}

/* They are found by the number of the type. */
#define DOT(type)                                                                                                      \
    KERNEL __launch_bounds__(1024) matvec_dot_##type##_1(GIVEN(matvec_arguments) a) { dot<type, 1>(a); }               \
    KERNEL __launch_bounds__(512) matvec_dot_##type##_4(GIVEN(matvec_arguments) a) { dot<type, MATVEC_TOKENS>(a); }

static_assert(LATHE_Q4_0 == 3 && LATHE_INT4 == 8);
DOT(3) DOT(4) DOT(5) DOT(6) DOT(7) DOT(8)
