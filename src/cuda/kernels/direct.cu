/* Any convolution or dense matmul, in f32: a thread sums ROWS rows at RUN positions straight from the cache. It is the
 * fastest way when sums are short, as in depthwise layers. */
#include "form.cuh"

template <int ROWS> DEVICE void load_rows(uint64_t address, float *weights) {
    if constexpr (ROWS == 1)
        weights[0] = global<float>(address);
    else
        UNROLLED (piece, ROWS / 4) {
            const float4 four = global<float4>(address + 16 * piece);
            float *to = weights + 4 * piece;
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
        }
}

/* The loads of DEPTH terms are in flight together. PLAIN is f32 with zeros around it, which needs the fewest tests. */
template <int ROWS, int RUN, int DEPTH, bool PLAIN>
DEVICE void add_terms(const direct_arguments &a, uint64_t channel, uint64_t column, const Point *positions,
                      float (*sums)[ROWS]) {
    const int type = PLAIN ? LATHE_F32 : a.x.type, pad_mode = PLAIN ? LATHE_PAD_ZEROS : a.x.pad_mode;
    Point tap = {};
    ROLLED for (uint32_t first = 0; first < a.terms; first += DEPTH) {
        uint32_t bits[DEPTH][RUN] = {};
        float weights[DEPTH][ROWS] = {};
        UNROLLED (d, DEPTH) {
            const bool exists = first + d < a.terms;
            column += (uint64_t)a.all_blocks.value * (4 * ROWS);
            if (exists) load_rows<ROWS>(column, weights[d]);
            UNROLLED (r, RUN) {
                const int pixel = pixel_at(a.x, input_point(a.x, positions[r], tap), pad_mode);
                if (exists && pixel >= 0) bits[d][r] = load_bits(type, channel + (uint32_t)pixel * a.x.pixel);
            }
            if (++tap.x == a.taps[2]) tap.x = 0, tap.y++;
            if (tap.y == a.taps[1]) tap.y = 0, tap.z++;
            if (tap.z == a.taps[0]) tap.z = 0, channel += a.x.channel;
        }
        UNROLLED (d, DEPTH)
            UNROLLED (r, RUN)
                UNROLLED (m, ROWS) {
                    const bool hole =
                        !PLAIN && ROWS == 1 && a.skip_holes && __float_as_uint(weights[d][m]) == 0x80000000;
                    if (!hole) sums[r][m] = fmaf(weights[d][m], number_of(type, bits[d][r]), sums[r][m]);
                }
    }
}

struct Share {
    uint32_t image, group, first_row, run;
    uint64_t column;
    bool exists;
};

/* Neighbouring threads take what is adjacent in y. */
template <int ROWS> DEVICE Share share_of(const direct_arguments &a) {
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    Share share = {thread < a.threads ? thread : 0};
    share.exists = thread < a.threads;
    if (a.planar) share.run = take(share.image, a.runs);
    share.group = take(share.image, a.all_blocks);
    if (!a.planar) share.run = take(share.image, a.runs);
    share.column = a.weights + (uint64_t)share.group * (4 * ROWS);
    share.first_row = take(share.group, a.group_blocks) * ROWS;
    return share;
}

template <int ROWS, int RUN, int DEPTH> DEVICE void direct(const direct_arguments &a) {
    let_next_kernel_start();
    const auto [image, group, first_row, run, column, exists] = share_of<ROWS>(a);
    Point positions[RUN];
    float sums[RUN][ROWS];
    UNROLLED (r, RUN) {
        positions[r] = unflatten(run + r * a.runs.value, a.height, a.width);
        load_rows<ROWS>(column, sums[r]);
    }
    wait_for_earlier_kernels();
    if (!exists) return;
    const uint64_t channel = first_channel(a.x, image, group);
    if (a.x.type == LATHE_F32 && a.x.pad_mode == LATHE_PAD_ZEROS && !a.skip_holes)
        add_terms<ROWS, RUN, DEPTH, true>(a, channel, column, positions, sums);
    else
        add_terms<ROWS, RUN, (DEPTH + 1) / 2, false>(a, channel, column, positions, sums);

    if (ROWS > 1 && !a.y.transposed) {
        const int64_t first = image * a.y.image + group * a.y.group + first_row * a.y.filter;
        UNROLLED (r, RUN)
            write_run<ROWS>(a.y, first + (run + r * a.runs.value) * a.y.pixel, a.y.filter,
                            positions[r].z < a.y.out[0] ? a.y.rows - first_row : 0, sums[r]);
        return;
    }
    /* One row a turn, with the next moved into its place, keeps the sums in registers and the code short. */
    ROLLED for (uint32_t row = first_row; row < first_row + ROWS; row++) UNROLLED (r, RUN) {
        int64_t element;
        if (find_output(a.y, row, positions[r], element))
            write_one(a.y, image * a.y.image + group * a.y.group + element, sums[r][0]);
        UNROLLED (m, ROWS - 1) sums[r][m] = sums[r][m + 1];
    }
}

/* A short sum over one plane with zeros around it. All but the loads of x is done while the kernel before runs. */
template <int TERMS> DEVICE void unrolled(const unrolled_arguments &given) {
    let_next_kernel_start();
    const direct_arguments &a = given.direct;
    const Share share = share_of<1>(a);
    const Point position = unflatten(share.run, a.height, a.width), first = input_point(a.x, position, {});
    const uint64_t origin =
        first_channel(a.x, share.image, share.group) + ((int64_t)first.y * a.x.size[2] + first.x) * a.x.pixel;
    float sum = global<float>(share.column), weights[TERMS] = {};
    uint32_t inside = 0, bits[TERMS] = {};
    UNROLLED (t, TERMS)
        if (t < (int)a.terms) {
            weights[t] = global<float>(share.column + (uint64_t)a.all_blocks.value * (uint32_t)(4 * t + 4));
            if (within({0, first.y + given.term[t].y, first.x + given.term[t].x}, a.x.size)) inside |= 1U << t;
        }
    int64_t element;
    const bool exists = find_output(a.y, share.first_row, position, element) && share.exists;
    wait_for_earlier_kernels();
    if (a.x.type == LATHE_F32) {
        UNROLLED (t, TERMS)
            if (inside >> t & 1) bits[t] = global<uint32_t>(origin + given.term[t].bytes);
        UNROLLED (t, TERMS) sum = fmaf(weights[t], __uint_as_float(bits[t]), sum);
    } else {
        UNROLLED (t, TERMS)
            if (inside >> t & 1) bits[t] = global<uint16_t>(origin + given.term[t].bytes);
        UNROLLED (t, TERMS) sum = fmaf(weights[t], narrow_number_of(a.x.type, bits[t]), sum);
    }
    if (exists) write_one(a.y, share.image * a.y.image + share.group * a.y.group + element, sum);
}

KERNEL unrolled_9(GIVEN(unrolled_arguments) a) { unrolled<9>(a); }
KERNEL unrolled_32(GIVEN(unrolled_arguments) a) { unrolled<SHORT_SUM>(a); }

#define DIRECT(rows, run, depth)                                                                                       \
    KERNEL direct_##rows##x##run(GIVEN(direct_arguments) a) { direct<rows, run, depth>(a); }

DIRECT(1, 1, 9)
DIRECT(1, 4, 3)
DIRECT(4, 1, 6)
DIRECT(8, 4, 2)
