#include "cpu/kernels/sink.h"

INLINE void pour_abreast(const struct sink *sink, int vectors, const float *sums, int64_t index, int64_t advance,
                         int64_t count, vec bias) {
    vec value[ABREAST];
    UNROLLED for (int v = 0; v < vectors; v++) value[v] = load(sums + v * LANES) + bias;
    pour(sink, vectors, value, index, advance, count);
}

INLINE void pour_all(const struct sink *sink, const float *sums, int64_t left, int64_t index, int64_t advance,
                     int64_t count, vec bias) {
    for (int64_t vectors; left > 0; left -= vectors, sums += vectors * LANES, index += vectors * advance) {
        vectors = left >= 2 * ABREAST ? ABREAST : left > ABREAST ? (left + 1) / 2 : left;
#define BODY(n) pour_abreast(sink, n, sums, index, advance, count, bias)
        WITH_CONSTANT(vectors, ABREAST, BODY)
#undef BODY
    }
}

INTERLEAVED void KERNEL(pour_series)(const struct sink *given, const float *sums, int64_t vectors, int64_t index,
                                     int64_t advance, int64_t count, vec bias) {
    const struct sink sink = *given; /* a copy, which no store to y can change */
    pour_all(&sink, sums, vectors, index, advance, count, bias);
}

INTERLEAVED void KERNEL(pour_pixels)(const struct outlet *outlet, int64_t index, const float *sums, int64_t pitch,
                                     int64_t pixels) {
    const struct sink sink = *outlet->sink;
    for (int64_t f = 0; f < outlet->filters; f += LANES, sums += pitch)
        pour_all(&sink, sums, pixels, index + f, outlet->pixel_stride, min64(LANES, outlet->filters - f),
                 bias_of(outlet->bias, f, outlet->filters));
}

void KERNEL(pour_scattered)(const struct sink *sink, vec value, int64_t index, int64_t step, int64_t count) {
    if (sink->residual) value += load_elements(sink->type, sink->residual, index, step, count);
    activate(sink->activation, sink->slope, 1, &value);
    if (sink->type == LATHE_F32) {
        for (int i = 0; i < count; i++) ((float *)sink->y)[index + i * step] = value[i];
        return;
    }
    const halves bits = narrow(sink->type, value);
    for (int i = 0; i < count; i++) ((uint16_t *)sink->y)[index + i * step] = bits[i];
}
