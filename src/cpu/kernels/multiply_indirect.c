/* The depthwise product from channels-last x, where it is, to y. A tile of registers is a few pixels by a few vectors
 * of channels, so one address serves several loads. */
#include "cpu/kernels/sink.h"

enum { PIXELS = INDIRECT_PIXELS };

/* Only the last of its vectors may be short. */
struct channels {
    enum lathe_type type;
    int vectors;
    int64_t first, last_count;
};

INLINE int64_t count_of(struct channels c, int v) { return v == c.vectors - 1 ? c.last_count : LANES; }

/* Taps that are one entry apart in the table share their loads. */
INLINE void add_taps(vec sum[PANEL][PIXELS], struct channels c, int taps, const void *const *table, const float *w,
                     int64_t tap_pitch, int64_t w_pitch) {
    const char *pixel[PIXELS + NEIGHBOURS - 1];
    UNROLLED for (int i = 0; i < PIXELS + taps - 1; i++) {
        pixel[i] = (const char *)table[i] + c.first * type_bytes(c.type);
        __asm__("" : "+r"(pixel[i])); /* or each vector's offset is kept in a register of its own */
    }
    UNROLLED for (int v = 0; v < c.vectors; v++, w += w_pitch) {
        vec weight[NEIGHBOURS];
        UNROLLED for (int t = 0; t < taps; t++) weight[t] = pinned(load(w + t * tap_pitch));
        UNROLLED for (int i = 0; i < PIXELS + taps - 1; i++) {
            const vec value = pinned(load_run(c.type, pixel[i], v * LANES, count_of(c, v)));
            UNROLLED for (int t = 0; t < taps; t++) {
                if (i - t >= 0 && i - t < PIXELS) sum[v][i - t] += value * weight[t];
            }
        }
    }
}

/* The tails that are short enough to be done in the registers. */
INLINE bool is_light(const struct sink *sink, enum lathe_type type) {
    return sink->type == type && sink->activation <= LATHE_LEAKY_RELU;
}

INLINE void finish_lightly(const struct sink *sink, vec sum[PANEL][PIXELS], struct channels c, int64_t index,
                           int64_t stride, int64_t pixels) {
    UNROLLED for (int i = 0; i < PIXELS; i++, index += stride) {
        if (i == pixels) return;
        vec value[PANEL];
        UNROLLED for (int v = 0; v < c.vectors; v++) value[v] = sum[v][i];
        if (sink->residual) {
            UNROLLED for (int v = 0; v < c.vectors; v++) value[v] +=
                load_run(c.type, sink->residual, index + v * LANES, count_of(c, v));
        }
        if (sink->activation == LATHE_RELU) activate(LATHE_RELU, 0, c.vectors, value);
        if (sink->activation == LATHE_LEAKY_RELU) activate(LATHE_LEAKY_RELU, sink->slope, c.vectors, value);
        UNROLLED for (int v = 0; v < c.vectors; v++)
            store_run(c.type, sink->y, index + v * LANES, value[v], count_of(c, v));
    }
}

/* Each tile fetches its share of the pixels that come two tiles later. */
INLINE void fetch_ahead(const struct indirect_product *p, struct channels c, int64_t x, int64_t channels) {
    const int64_t size = type_bytes(c.type), share = PIXELS * c.vectors * LANES * size;
    const char *next = (const char *)p->pixels[x + p->neighbours[p->count - 1].offset] +
                       (2 * channels + c.first) * PIXELS * p->fetched * size;
    for (int64_t s = 0; s < p->fetched; s++, next += share) {
        UNROLLED for (int i = 0; i < share; i += CACHE_LINE) prefetch_far(next + i);
    }
}

INLINE void indirect_tile(const struct indirect_product *p, const struct sink *sink, const struct box *box,
                          struct channels c, int64_t x) {
    const int64_t index = box->first + x * box->pixel_stride + c.first, pixels = min64(PIXELS, box->pixels - x);
    const struct outlet outlet = {p->sink, .filters = (c.vectors - 1) * LANES + c.last_count,
                                  .pixel_stride = box->pixel_stride};
    if (p->far && !is_light(sink, c.type)) prefetch_pixels(&outlet, index + PIXELS * box->pixel_stride, PIXELS);
    vec sum[PANEL][PIXELS];
    UNROLLED for (int v = 0; v < c.vectors; v++) {
        const vec bias = box->bias ? load_first(box->bias + c.first + v * LANES, count_of(c, v)) : splat(0);
        UNROLLED for (int i = 0; i < PIXELS; i++) sum[v][i] = bias;
    }
    fetch_ahead(p, c, x, box->pixel_stride);
    const float *w = p->w + c.first * p->taps;
    for (const struct neighbours *at = p->neighbours; at < p->neighbours + p->count; at++) {
        const void *const *table = p->pixels + x + at->offset;
        if (at->taps == 3)
            add_taps(sum, c, 3, table, w + at->tap * LANES, p->period * LANES, p->taps * LANES);
        else if (at->taps == 2)
            add_taps(sum, c, 2, table, w + at->tap * LANES, p->period * LANES, p->taps * LANES);
        else
            add_taps(sum, c, 1, table, w + at->tap * LANES, p->period * LANES, p->taps * LANES);
    }
    if (is_light(sink, c.type)) {
        finish_lightly(sink, sum, c, index, box->pixel_stride, pixels);
        return;
    }
    vec held[PANEL][PIXELS];
    UNROLLED for (int i = 0; i < c.vectors * PIXELS; i++) held[i / PIXELS][i % PIXELS] = sum[i / PIXELS][i % PIXELS];
    KERNEL(pour_pixels)(&outlet, index, (const float *)held, PIXELS * LANES, pixels);
}

INLINE void indirect_run(const struct indirect_product *p, const struct sink *sink, const struct box *box,
                         enum lathe_type type) {
    for (int64_t x = 0; x < box->pixels; x += PIXELS)
        for (int64_t c = 0; c < box->filters; c += PANEL * LANES) {
            const int64_t count = min64(PANEL * LANES, box->filters - c), vectors = (count + LANES - 1) / LANES;
#define BODY(n) indirect_tile(p, sink, box, (struct channels){type, n, c, count - ((n)-1) * LANES}, x)
            WITH_CONSTANT(vectors, PANEL, BODY)
#undef BODY
        }
}

void KERNEL(multiply_indirect)(const struct indirect_product *product, const struct box *given) {
    const struct indirect_product p = *product; /* copies, which no store to y can change */
    const struct sink sink = *p.sink;
    const struct box box = *given;
#define BODY(type) indirect_run(&p, &sink, &box, type)
    WITH_DENSE_TYPE(p.type, BODY)
#undef BODY
}
