/* The end of every output: the residual, the activation, the rounding and the store. */
#ifndef LATHE_CPU_KERNELS_SINK_H
#define LATHE_CPU_KERNELS_SINK_H

#include "cpu/kernels/activation.h"

/* An activation is one long chain of steps, so it takes this many side by side to keep the core busy. */
enum { ABREAST = 4 };

/* For the functions that do so. GCC would leave the chains one after another, too far apart for the core to overlap. */
#ifdef __clang__
#define INTERLEAVED
#else
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

/* Writes the first `count` lanes of a few vectors to y, from the elements `index`, `index + advance`... on. */
INLINE void pour(const struct sink *sink, int vectors, vec *value, int64_t index, int64_t advance, int64_t count) {
#define ADD(type)                                                                                                      \
    UNROLLED for (int v = 0; v < vectors; v++) value[v] += load_run(type, sink->residual, index + v * advance, count)
#define STORE(type)                                                                                                    \
    UNROLLED for (int v = 0; v < vectors; v++) store_run(type, sink->y, index + v * advance, value[v], count)
    if (sink->residual) WITH_DENSE_TYPE(sink->type, ADD)
    activate(sink->activation, sink->slope, vectors, value);
    WITH_DENSE_TYPE(sink->type, STORE)
#undef ADD
#undef STORE
}

/* Whether finishing is no more than a store. */
INLINE bool is_bare(const struct sink *sink) {
    return sink->type == LATHE_F32 && !sink->residual && sink->activation == LATHE_NO_ACTIVATION;
}

/* Of a vector of filters. */
INLINE vec bias_of(const float *bias, int64_t first, int64_t filters) {
    return bias ? load_first(bias + first, min64(LANES, filters - first)) : splat(-0.0F);
}

/* Starts to fetch what pour_pixels will read and write. */
INLINE void prefetch_pixels(const struct outlet *outlet, int64_t index, int64_t pixels) {
    const int64_t size = type_bytes(outlet->sink->type), bytes = outlet->filters * size,
                  stride = outlet->pixel_stride * size;
    const char *y = outlet->sink->y, *residual = outlet->sink->residual;
    for (int64_t first = index * size; pixels > 0; pixels--, first += stride)
        for (int64_t at = first; at < first + bytes; at += CACHE_LINE) {
            prefetch_far(y + at);
            if (residual) prefetch_far(residual + at);
        }
}

/* These keep the long code of the tail out of unrolled loops. The first takes vectors that follow each other. */
void KERNEL(pour_series)(const struct sink *sink, const float *sums, int64_t vectors, int64_t index, int64_t advance,
                         int64_t count, vec bias);
void KERNEL(pour_scattered)(const struct sink *sink, vec value, int64_t index, int64_t step, int64_t count);

/* The first `vectors` of an array of `size` in registers. */
INLINE void pour_registers(const struct sink *sink, const vec *values, int size, int64_t vectors, int64_t index,
                           int64_t advance, int64_t count, vec bias) {
    vec held[MAX_LANES];
    UNROLLED for (int i = 0; i < size; i++) held[i] = values[i];
    KERNEL(pour_series)(sink, (const float *)held, vectors, index, advance, count, bias);
}

#endif
