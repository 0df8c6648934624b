/* Depthwise convolution, in f32. A thread has a strip of RUN outputs along one axis, whose taps share their loads. Its
 * neighbours have what is adjacent in memory: the next column, or the next channel. */
#include "form.cuh"

/* Where a place on an axis of the padded input is in x; negative for a zero. */
DEVICE int offset_on(const strip_axis &axis, int mode, int at) {
    if (mode != LATHE_PAD_ZEROS) at = folded_back(mode, at, axis.size);
    return (uint32_t)at < (uint32_t)axis.size ? (int)(at * axis.x_pitch) : -1;
}

template <int TAPS, int STRIDE, int RUN, int SIZE>
DEVICE void add_columns(const strip_arguments &a, uint64_t plane, uint64_t weights, int column, int taps,
                        const int *offsets, float *sums) {
    constexpr int SPAN = (RUN - 1) * STRIDE + TAPS;
    int at = column * a.across.stride - a.across.pad;
    ROLLED for (int tap = 0; tap < a.across.taps; tap++, at += a.across.dilation, weights += 4ULL * a.across.w_pitch) {
        const int offset = offset_on(a.across, a.x.pad_mode, at);
        if (offset < 0) continue;
        const uint64_t first = plane + (uint64_t)offset * SIZE;
        uint32_t bits[SPAN] = {};
        UNROLLED (i, SPAN) load_if<SIZE>(offsets[i] >= 0, first + (uint64_t)(uint32_t)offsets[i] * SIZE, bits + i);
        UNROLLED (t, TAPS) {
            if (TAPS == STRIP_TAPS && t >= taps) break;
            const float weight = global<float>(weights + (uint64_t)a.along.w_pitch * (4U * t));
            UNROLLED (r, RUN) {
                const uint32_t own = bits[r * STRIDE + t];
                sums[r] = fmaf(weight, SIZE == 4 ? __uint_as_float(own) : narrow_number_of(a.x.type, own), sums[r]);
            }
        }
    }
}

template <int TAPS, int STRIDE, int RUN> DEVICE void strips(const strip_arguments &a) {
    constexpr int SPAN = (RUN - 1) * STRIDE + TAPS;
    let_next_kernel_start();
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t image = thread, group = a.planar ? 0 : take(image, a.all_rows);
    const uint32_t column = take(image, a.columns), first = take(image, a.strips) * RUN;
    if (a.planar) group = take(image, a.all_rows);
    const uint64_t biases = a.weights + 4ULL * group, weights = biases + 4ULL * a.all_rows.value;
    const uint32_t row = take(group, a.group_rows);
    int offsets[SPAN];
    const auto aim = [&](int tap) {
        UNROLLED (i, SPAN) offsets[i] = offset_on(a.along, a.x.pad_mode, first * STRIDE + tap + i - a.along.pad);
    };
    aim(0);
    float sums[RUN];
    UNROLLED (r, RUN) sums[r] = global<float>(biases);
    wait_for_earlier_kernels();
    if (thread >= a.threads) return;
    const uint64_t plane = first_channel(a.x, image, group);
    ROLLED for (int tap = 0;; aim(tap += TAPS)) {
        const uint64_t own = weights + 4ULL * tap * a.along.w_pitch;
        if (a.x.type == LATHE_F32)
            add_columns<TAPS, STRIDE, RUN, 4>(a, plane, own, column, a.along.taps - tap, offsets, sums);
        else
            add_columns<TAPS, STRIDE, RUN, 2>(a, plane, own, column, a.along.taps - tap, offsets, sums);
        if (TAPS != STRIP_TAPS || tap + TAPS >= a.along.taps) break;
    }
    const uint32_t in_plane = first * a.along.y_pitch + column * a.across.y_pitch;
    write_run<RUN>(a.y, image * a.y.image + group * a.y.group + row * a.y.filter + in_plane, a.along.y_pitch,
                   a.along.out - first, sums);
}

#define STRIPS(taps, stride, run)                                                                                      \
    KERNEL __launch_bounds__(PASS_THREADS) strips_##taps##x##stride##x##run(GIVEN(strip_arguments) a) {                \
        strips<taps, stride, run>(a);                                                                                  \
    }
#define STRIPS_OF(taps) STRIPS(taps, 1, 4) STRIPS(taps, 1, 8) STRIPS(taps, 2, 4)

static_assert(STRIP_TAPS == 8);
STRIPS_OF(3) STRIPS_OF(5) STRIPS_OF(7) STRIPS_OF(8)
