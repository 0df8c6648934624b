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
 * A thread block has BANDS bands of rows, and its warps share the sum, STEPS units at a time. Each rounds only the x
 * that it needs, so nothing is waited for until the end. The kernel starts while the layers before it run, and has its
 * first weights in registers by the time that x exists. */

constexpr int BLOCK_WORDS = 8, WORD_CODES = 4, UNIT_VALUES = UNIT_BLOCKS * BLOCK_WORDS * WORD_CODES;

/* A lane's block of x. */
struct Codes {
    uint32_t word[BLOCK_WORDS];
    int totals[2]; /* of each half */
    float scale;
};

/* Each of the eight lanes that need a block loads four values of it. */
struct Quads {
    uint64_t address;
    uint32_t first;

    DEVICE Quads(const matvec_arguments &a, const Share &share, uint32_t unit) {
        const uint32_t lane = threadIdx.x % WARP;
        first = unit * UNIT_VALUES + (lane % UNIT_BLOCKS * BLOCK_WORDS + lane / UNIT_BLOCKS) * WORD_CODES;
        address = first_channel(a.x, 0, share.group) + share.first_token * a.x.pixel + first * a.x.channel;
    }

    template <int SIZE, bool WIDE>
    DEVICE void load(const matvec_arguments &a, const Share &share, int token, int step, uint32_t *bits) const {
        const bool exists = first + step * UNIT_VALUES < (uint32_t)a.x.channels &&
                            (!token || share.first_token + token < (uint32_t)a.x.size[2]);
        const uint64_t from = address + token * a.x.pixel + step * UNIT_VALUES * SIZE;
        UNROLLED (j, WIDE ? 1 : WORD_CODES) load_if<WIDE ? WORD_CODES * SIZE : SIZE>(exists, from + j * SIZE, bits + j);
    }
};

DEVICE Codes codes_of(const uint32_t *bits) {
    uint32_t largest = __float_as_uint(1e-36F); /* by the bits, so that a NaN wins, and reaches the sums as the scale */
    UNROLLED (j, WORD_CODES) largest = max(largest, bits[j] & 0x7fffffff);
    UNROLLED (bit, 3) largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, UNIT_BLOCKS << bit));
    const float gain = __fdividef(127.0F / 4, __uint_as_float(largest) / 4);
    uint32_t own = 0;
    /* Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits. */
    UNROLLED (j, WORD_CODES) own |= (__float_as_uint(fmaf(__uint_as_float(bits[j]), gain, 12582912.0F)) & 255) << 8 * j;
    Codes codes = {{}, {}, __uint_as_float(largest) * (1.0F / 127)};
    UNROLLED (word, BLOCK_WORDS) {
        codes.word[word] = __shfl_sync(ALL_LANES, own, word * UNIT_BLOCKS + threadIdx.x % UNIT_BLOCKS);
        codes.totals[word / 4] = __dp4a((int)codes.word[word], 0x01010101, codes.totals[word / 4]);
    }
    return codes;
}

template <int TYPE> DEVICE float block_sum(const Block &w, const Codes &x) {
    int dots[2];
    UNROLLED (half, 2) {
        dots[half] = -code_of_zero(TYPE) * x.totals[half];
        UNROLLED (word, 4)
            dots[half] = __dp4a((int)code_word(TYPE, w, half, word), (int)x.word[4 * half + word], dots[half]);
    }
    float sum = TYPE == LATHE_Q6_K ? scale_of(TYPE, w, 0) * (float)dots[0] + scale_of(TYPE, w, 1) * (float)dots[1]
                                   : scale_of(TYPE, w, 0) * (float)(dots[0] + dots[1]);
    if (TYPE == LATHE_Q4_K) sum -= offset_of(TYPE, w) * (float)(x.totals[0] + x.totals[1]);
    return sum * x.scale;
}

/* Past the last band or unit it takes that one again, with zeros for x, which is quicker than a branch. */
template <int TYPE, int TOKENS, int BANDS, int STEPS>
DEVICE void add_units(const matvec_arguments &a, const Share &share, float (*sums)[BANDS]) {
    const uint32_t lap_units = blockDim.x / WARP * STEPS;
    const auto first_of = [&](uint32_t band) {
        return ((uint64_t)share.group * a.w.bands + min(share.index * BANDS + band, a.w.bands - 1)) * a.w.units;
    };
    uint32_t first = uniform(threadIdx.x / WARP) * STEPS;
    ROLLED do {
        Block blocks[STEPS][BANDS];
        UNROLLED (s, STEPS)
            UNROLLED (b, BANDS)
                blocks[s][b] = load_block(a.w, TYPE, first_of(b) + min(first + s, a.w.units - 1), threadIdx.x % WARP);
        const Quads quads(a, share, first);
        if (first < lap_units) wait_for_earlier_kernels();
        uint32_t bits[STEPS * TOKENS][WORD_CODES] = {};
        if (a.x.type == LATHE_F32 && a.x.wide) {
            UNROLLED (i, STEPS * TOKENS) quads.load<4, true>(a, share, i % TOKENS, i / TOKENS, bits[i]);
        } else if (a.x.type == LATHE_F32) {
            UNROLLED (i, STEPS * TOKENS) quads.load<4, false>(a, share, i % TOKENS, i / TOKENS, bits[i]);
        } else {
            UNROLLED (i, STEPS * TOKENS) quads.load<2, false>(a, share, i % TOKENS, i / TOKENS, bits[i]);
            UNROLLED (i, STEPS * TOKENS)
                UNROLLED (j, WORD_CODES) bits[i][j] = __float_as_uint(narrow_number_of(a.x.type, bits[i][j]));
        }
        UNROLLED (i, STEPS * TOKENS) {
            const Codes x = codes_of(bits[i]);
            UNROLLED (b, BANDS) sums[i % TOKENS][b] += block_sum<TYPE>(blocks[i / TOKENS][b], x);
        }
        first += lap_units;
    }
    while (first < a.w.units)
        ;
}

template <int TYPE, int TOKENS, int BANDS, int STEPS> DEVICE void dot(const matvec_arguments &a) {
    constexpr uint32_t ROWS = BANDS * BAND_ROWS, OUTPUTS = TOKENS * ROWS;
    let_next_kernel_start();
    const Share share = share_of<TOKENS>(a);
    const uint32_t lane = threadIdx.x % WARP, row = share.index * ROWS + threadIdx.x % ROWS;
    float sums[TOKENS][BANDS] = {}, total = threadIdx.x < OUTPUTS && row < (uint32_t)a.w.rows ? bias_of(a.w, row) : 0;
    const auto parts = (float(*)[MATVEC_PARTS_PITCH])shared_memory(); /* [token][row][warp] */
    if (threadIdx.x < OUTPUTS) ROLLED
        for (uint32_t absent = blockDim.x / WARP; absent < MATVEC_WARPS; absent++) parts[threadIdx.x][absent] = 0;
    add_units<TYPE, TOKENS, BANDS, STEPS>(a, share, sums);

    UNROLLED (i, TOKENS * BANDS) {
        float sum = sums[i / BANDS][i % BANDS];
        UNROLLED (bit, 2) sum += __shfl_xor_sync(ALL_LANES, sum, 1 << bit);
        if (lane % UNIT_BLOCKS == 0) parts[i * BAND_ROWS + lane / UNIT_BLOCKS][threadIdx.x / WARP] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= OUTPUTS) return;
    UNROLLED (i, MATVEC_WARPS / 4) {
        const float4 four = ((const float4 *)parts[threadIdx.x])[i];
        total += (four.x + four.y) + (four.z + four.w);
    }
    write_sum(a, share, threadIdx.x / ROWS, row, total);
}

/* Naming more threads than it has holds a kernel to fewer registers, so that a core has room for the next. */
constexpr int nominal_threads(int type, int tokens, int blocks) {
    const bool is_small = type == LATHE_Q4_0 || type == LATHE_INT4;
    return tokens > 1 ? MATVEC_WARPS * WARP : blocks <= 4 ? 1024 : is_small ? 768 : MATVEC_WARPS * WARP;
}

/* They are found by the number of the type. */
#define DOT(type, tokens, bands, steps)                                                                                \
    KERNEL __launch_bounds__(nominal_threads(type, tokens, bands *steps))                                              \
        matvec_dot_##type##_##tokens##x##bands##x##steps(GIVEN(matvec_arguments) a) {                                  \
        dot<type, tokens, bands, steps>(a);                                                                            \
    }
#define DOTS(type)                                                                                                     \
    DOT(type, 1, 1, 4) DOT(type, 1, 2, 4) DOT(type, 1, 4, 1) DOT(type, 1, 4, 2) DOT(type, 1, 8, 1) DOT(type, 4, 4, 1)

static_assert(LATHE_Q4_0 == 3 && LATHE_INT4 == 8 && MATVEC_TOKENS == 4);
DOTS(3) DOTS(4) DOTS(5) DOTS(6) DOTS(7) DOTS(8)
