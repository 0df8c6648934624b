/* The operations between a model's convolutions. A thread takes runs of 1 or MAP_RUN neighbours in one channel. */
#include "form.cuh"

DEVICE bool is_wide(int count, int type, uint64_t tensor) {
    return count == MAP_RUN && tensor % (MAP_RUN * bytes_of(type)) == 0;
}

template <int RUN> DEVICE void load_run(int type, uint64_t tensor, uint64_t run, float *values) {
    const uint64_t address = tensor + run * (RUN * bytes_of(type));
    uint32_t bits[MAP_RUN];
    if (!is_wide(RUN, type, tensor)) {
        UNROLLED (j, RUN) bits[j] = load_bits(type, address + j * bytes_of(type));
    } else if (type == LATHE_F32) {
        load_four(address, bits);
    } else {
        const uint2 pairs = global<uint2>(address);
        UNROLLED (j, RUN) bits[j] = (j < 2 ? pairs.x : pairs.y) >> j % 2 * 16;
    }
    UNROLLED (j, RUN) values[j] = number_of(type, bits[j]);
}

/* From f(x) to y. `plane` counts the channels of all images. */
template <int RUN> DEVICE void finish_run(const map_arguments &a, uint64_t run, uint32_t plane, float *v) {
    const uint32_t channel = take(plane, a.channels);
    float other[RUN];
    if (a.gain == LATHE_GAIN_PER_ELEMENT) load_run<RUN>(a.w_type, a.w, run, other);
    if (a.gain == LATHE_GAIN_PER_CHANNEL) load_run<1>(a.w_type, a.w, channel, other);
    if (a.gain)
        UNROLLED (j, RUN) v[j] *= a.gain == LATHE_GAIN_PER_ELEMENT ? other[j] : other[0];
    if (a.bias)
        UNROLLED (j, RUN) v[j] += global<float>(a.bias + 4ULL * channel);
    if (a.y.residual) {
        load_run<RUN>(a.y.type, a.y.residual, run, other);
        UNROLLED (j, RUN) v[j] += other[j];
    }
    activate<RUN>(a.y, v);
    const uint64_t address = a.y.address + run * (RUN * bytes_of(a.y.type));
    if (!is_wide(RUN, a.y.type, a.y.address))
        UNROLLED (j, RUN) store_number(a.y.type, address + j * bytes_of(a.y.type), v[j]);
    else if constexpr (RUN == MAP_RUN) {
        if (a.y.type == LATHE_F32)
            global<float4>(address) = {v[0], v[1], v[2], v[3]};
        else
            global<uint2>(address) = {pair_of(a.y.type, v[0], v[1]), pair_of(a.y.type, v[2], v[3])};
    }
}

/* ---- elementwise, copy and upscale ---- */

template <int RUN> DEVICE void map(const map_arguments &a) {
    let_next_kernel_start();
    const uint32_t run = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t plane = run;
    const Point at = unflatten(take(plane, a.plane_runs), a.height, a.width);
    wait_for_earlier_kernels();
    if (run >= a.runs) return;
    float values[RUN];
    if (a.rearranges) {
        const int64_t line = plane * a.plane_step + quotient(at.z, a.y.phases[0]) * a.step[0] +
                             quotient(at.y, a.y.phases[1]) * a.step[1];
        UNROLLED (j, RUN)
            load_run<1>(a.x_type, a.x, line + quotient(at.x * RUN + j, a.y.phases[2]) * a.step[2], values + j);
    } else {
        load_run<RUN>(a.x_type, a.x, run, values);
        UNROLLED (j, RUN) values[j] *= a.parameter;
    }
    finish_run<RUN>(a, run, plane, values);
}

/* ---- group_norm and softmax ---- */

/* The mean and the sum of squared distances from it, which a mean far from zero does not cancel. For a softmax, the
 * largest value and the sum of the exponentials below it. */
struct Statistics {
    float count, centre, spread;
};

DEVICE Statistics both(const map_arguments &a, Statistics p, Statistics q) {
    if (p.count == 0 || q.count == 0) return p.count == 0 ? q : p;
    const float count = p.count + q.count, gap = q.centre - p.centre, weight = q.count / count;
    if (!a.softmax) return {count, fmaf(gap, weight, p.centre), p.spread + q.spread + gap * (gap * (p.count * weight))};
    const float lesser = expf(-fabsf(gap) * a.parameter);
    return gap > 0 ? Statistics{count, q.centre, fmaf(p.spread, lesser, q.spread)}
                   : Statistics{count, p.centre, fmaf(q.spread, lesser, p.spread)};
}

DEVICE float from_centre(const map_arguments &a, float value, float centre) {
    return a.softmax ? expf((value - centre) * a.parameter) : value - centre;
}

template <int RUN> DEVICE Statistics statistics_of(const map_arguments &a, const float *values) {
    Statistics s = {RUN, a.softmax ? -3.4028234e38F : 0}; /* finite, so that a masked run has a centre */
    UNROLLED (j, RUN) s.centre = a.softmax ? fmaxf(s.centre, values[j]) : fmaf(values[j], 1.0F / RUN, s.centre);
    UNROLLED (j, RUN) {
        const float distance = from_centre(a, values[j], s.centre);
        s.spread += a.softmax ? distance : distance * distance;
    }
    return s;
}

/* In lane 0. */
DEVICE Statistics of_warp(const map_arguments &a, Statistics own) {
    ROLLED for (uint32_t apart = 1; apart < WARP; apart *= 2) own =
        both(a, own,
             {__shfl_xor_sync(ALL_LANES, own.count, apart), __shfl_xor_sync(ALL_LANES, own.centre, apart),
              __shfl_xor_sync(ALL_LANES, own.spread, apart)});
    return own;
}

DEVICE Statistics of_block(const map_arguments &a, Statistics own) {
    Statistics *warps = (Statistics *)shared_memory();
    const uint32_t lane = threadIdx.x % WARP;
    own = of_warp(a, own);
    if (lane == 0) warps[threadIdx.x / WARP] = own;
    __syncthreads();
    own = of_warp(a, lane < blockDim.x / WARP ? warps[lane] : Statistics{});
    return {__shfl_sync(ALL_LANES, own.count, 0), __shfl_sync(ALL_LANES, own.centre, 0),
            __shfl_sync(ALL_LANES, own.spread, 0)};
}

template <int RUN, class Visit>
DEVICE void each_run(const map_arguments &a, uint32_t span, uint32_t split, Visit visit) {
    constexpr int AT_ONCE = 4;
    const uint32_t end = min((split + 1) * a.split_runs, a.runs);
    ROLLED for (uint32_t first = split * a.split_runs + threadIdx.x; first < end; first += AT_ONCE * blockDim.x) {
        float values[AT_ONCE][RUN];
        /* Loading the first run again spares the loads a branch each, which would keep them from overlapping. */
        UNROLLED (i, AT_ONCE)
            load_run<RUN>(a.x_type, a.x,
                          (uint64_t)span * a.runs + (first + i * blockDim.x < end ? first + i * blockDim.x : first),
                          values[i]);
        UNROLLED (i, AT_ONCE)
            if (first + i * blockDim.x < end) visit(first + i * blockDim.x, values[i]);
    }
}

/* A block has one split of a span. If there are several, a first pass leaves the statistics of each in the scratch. */
template <int RUN> DEVICE void normalise(const map_arguments &a) {
    let_next_kernel_start();
    uint32_t span = blockIdx.x;
    const uint32_t split = take(span, a.splits);
    const auto part = [&](uint32_t index) -> float4 & {
        return global<float4>(a.parts + ((uint64_t)span * a.splits.value + index) * sizeof(float4));
    };
    wait_for_earlier_kernels();
    Statistics all = {};
    if (a.first_pass || a.splits.value == 1) {
        each_run<RUN>(a, span, split,
                      [&](uint32_t, const float *values) { all = both(a, all, statistics_of<RUN>(a, values)); });
    } else if (threadIdx.x < a.splits.value) {
        const float4 stored = part(threadIdx.x);
        all = {stored.x, stored.y, stored.z};
    }
    all = of_block(a, all);
    if (a.first_pass) {
        if (threadIdx.x == 0) part(split) = {all.count, all.centre, all.spread};
        return;
    }
    const float factor = 1 / (a.softmax ? all.spread : sqrtf(all.spread / all.count + a.parameter));
    each_run<RUN>(a, span, split, [&](uint32_t run, float *values) {
        UNROLLED (j, RUN) values[j] = from_centre(a, values[j], all.centre) * factor;
        finish_run<RUN>(a, (uint64_t)span * a.runs + run, span * a.span_planes + quotient(run, a.plane_runs), values);
    });
}

KERNEL map_1(GIVEN(map_arguments) a) { map<1>(a); }
KERNEL map_4(GIVEN(map_arguments) a) { map<MAP_RUN>(a); }
KERNEL __launch_bounds__(1024) normalise_1(GIVEN(map_arguments) a) { normalise<1>(a); }
KERNEL __launch_bounds__(1024) normalise_4(GIVEN(map_arguments) a) { normalise<MAP_RUN>(a); }
