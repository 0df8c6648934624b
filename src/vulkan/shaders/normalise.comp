#version 460
// group_norm and softmax. A span of x has `count` runs in `batch` channels, and SPLITS workgroups share it. If that is
// more than one, a first pass leaves the statistics of each part at `residual`, and a second puts them together.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "number.glsl"
#include "form.glsl"
#include "runs.glsl"

const uint IN_FLIGHT = 4; // loads of one thread

// The mean of `count` values and the sum of their squared distances from it, so that a mean far from zero cancels
// nothing. For a softmax, the largest and the sum of the exponentials.
struct Statistics {
    float count, centre, spread;
};
const float LOWEST = -3.4028234e38;
const Statistics EMPTY = Statistics(0, LOWEST, 0);

Statistics merged(Statistics a, Statistics b) {
    if (a.count == 0) return b;
    if (b.count == 0) return a;
    float count = a.count + b.count, shift = b.centre - a.centre, share = b.count / count;
    if (!SOFTMAX) return Statistics(count, a.centre + shift * share, a.spread + b.spread + shift * (shift * a.count * share));
    float fade = exp(-abs(shift) * parameter());
    return shift > 0 ? Statistics(count, b.centre, a.spread * fade + b.spread) : Statistics(count, a.centre, a.spread + b.spread * fade);
}

vec4 distances(vec4 values, float centre) { return SOFTMAX ? exp((values - centre) * parameter()) : values - centre; }

Statistics statistics_of(vec4 values) {
    float centre = SOFTMAX ? LOWEST : 0, spread = 0;
    UNROLLED(j, RUN) centre = SOFTMAX ? max(centre, values[j]) : centre + values[j] * (1.0 / RUN);
    vec4 distance = distances(values, centre);
    UNROLLED(j, RUN) spread += SOFTMAX ? distance[j] : distance[j] * distance[j];
    return Statistics(RUN, centre, spread);
}

shared Statistics tree[THREADS];

Statistics across_workgroup(Statistics own) {
    uint thread = gl_LocalInvocationID.x;
    tree[thread] = own;
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        barrier();
        if (thread < apart) tree[thread] = own = merged(own, tree[thread + apart]);
    }
    barrier();
    return tree[0];
}

#define EACH_RUN(statement) \
    for (uint next = first + thread; next < end; next += IN_FLIGHT * THREADS) { \
        vec4 loaded[IN_FLIGHT]; \
        UNROLLED(i, IN_FLIGHT) if (next + i * THREADS < end) loaded[i] = load_run(X_TYPE, args.x, origin + next + i * THREADS); \
        UNROLLED(i, IN_FLIGHT) { \
            uint run = next + i * THREADS; \
            if (run < end) statement; \
        } \
    }

void main() {
    uint thread = gl_LocalInvocationID.x, span = workgroup_index(), split = take(span, SPLITS);
    uint part = CEIL_DIV(args.count, SPLITS), first = split * part, end = min(first + part, args.count);
    uint64_t origin = uint64_t(span) * args.count, parts = args.residual + uint64_t(span) * (SPLITS * 16);

    Statistics own = EMPTY;
    if (SPLITS == 1 || FIRST_PASS) {
        EACH_RUN(own = merged(own, statistics_of(loaded[i])))
    } else if (thread < SPLITS) {
        vec4 stored = uintBitsToFloat(load128(parts + thread * 16));
        own = Statistics(stored.x, stored.y, stored.z);
    }
    Statistics all = across_workgroup(own);
    if (FIRST_PASS) {
        if (thread < 4) store_f32(parts + split * 16 + thread * 4, vec4(all.count, all.centre, all.spread, 0)[thread]);
        return;
    }
    float factor = SOFTMAX ? 1 / all.spread : inversesqrt(all.spread / all.count + parameter());
    EACH_RUN({
        uint channel = run;
        take_grid(channel, out_size());
        finish_run(origin + run, span * args.batch + channel, distances(loaded[i], all.centre) * factor);
    })
}
