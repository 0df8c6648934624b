/* Copies a patch of x into scratch as f32, with its padding written out. */
#include "cpu/kernels/patch.h"

static __attribute__((noinline)) vec load_any(const struct patch *patch, int64_t index, int64_t step, int64_t count) {
    return load_elements(patch->type, patch->data, index, step, count);
}

/* Pixels [begin, end) of a row that is padded with copies of x. */
static void copy_padding(const struct patch *patch, const struct blocks *b, int64_t row, int64_t begin, int64_t end,
                         float *to) {
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = source_of(patch, &patch->x, x);
        for (int64_t block = 0, c = 0; block < b->count; block++, c += b->depth)
            store(to + block * b->block_pitch + x * b->pixel_pitch,
                  column < 0 || c >= patch->channels
                      ? splat(0)
                      : load_any(patch, row + column + c * patch->channel_stride, patch->channel_stride,
                                 min64(b->depth, patch->channels - c)));
    }
}

INLINE void copy_pixels_of(enum lathe_type type, const struct patch *patch, const struct blocks *blocks, int64_t index,
                           int64_t pixels, float *to) {
    const struct blocks b = *blocks;
    const void *data = patch->data;
    const int64_t step = patch->x.step * patch->x.stride, full = min64(patch->channels / b.depth, b.count);
    const int64_t rest = patch->channels - full * b.depth;
    for (; pixels > 0; pixels--, index += step, to += b.pixel_pitch) {
        int64_t block = 0;
        for (; block < full; block++)
            store(to + block * b.block_pitch, load_run(type, data, index + block * b.depth, b.depth));
        for (; block < b.count; block++)
            store(to + block * b.block_pitch,
                  block == full && rest > 0 ? load_run(type, data, index + full * b.depth, rest) : splat(0));
    }
}

/* Of channels-last x, from element `index` on. */
static void copy_pixels(const struct patch *patch, const struct blocks *blocks, int64_t index, int64_t pixels,
                        float *to) {
#define BODY(type) copy_pixels_of(type, patch, blocks, index, pixels, to)
    WITH_DENSE_TYPE(patch->type, BODY)
#undef BODY
}

/* A stretch of one row of one block, all of it inside x. */
struct stretch {
    int64_t index, channels, pixels;
    float *to;
    int64_t pitch;
};

/* A `step` of zero stands for the patch's own type and step. */
INLINE void transpose_square(const struct patch *patch, enum lathe_type type, int64_t step, const struct stretch *s,
                             int64_t channels, int64_t first, int64_t pixels) {
    const void *data = patch->data;
    const int64_t stride = patch->channel_stride, given_step = patch->x.step * patch->x.stride;
    int64_t index = s->index + first * (step ? step : given_step);
    vec square[LANES];
    UNROLLED
    for (int c = 0; c < LANES; c++, index += stride) {
        square[c] = c >= channels ? splat(0)
                    : step        ? load_elements(type, data, index, step, pixels)
                                  : load_any(patch, index, given_step, pixels);
    }
    transpose(square);
    float *to = s->to + first * s->pitch;
    UNROLLED
    for (int x = 0; x < LANES; x++, to += s->pitch) {
        if (x < pixels) store(to, square[x]);
    }
}

/* The last square overlaps the one before it, so that all are whole. */
INLINE void transpose_squares(const struct patch *patch, enum lathe_type type, int64_t step, const struct stretch *s,
                              int64_t channels) {
    for (int64_t x = 0; x < s->pixels; x += LANES)
        transpose_square(patch, type, step, s, channels, min64(x, s->pixels - LANES), LANES);
}

INLINE void transpose_ragged(const struct patch *patch, enum lathe_type type, int64_t step, const struct stretch *s) {
    for (int64_t x = 0; x < s->pixels; x += LANES)
        transpose_square(patch, type, step, s, s->channels, x, min64(LANES, s->pixels - x));
}

static __attribute__((noinline)) void transpose_others(const struct patch *patch, const struct stretch *s) {
    const int64_t step = patch->x.step * patch->x.stride;
    const bool whole = step == 1 && s->pixels >= LANES && s->channels == LANES;
    if (patch->type == LATHE_F16 && whole)
        transpose_squares(patch, LATHE_F16, 1, s, LANES);
    else if (patch->type == LATHE_BF16 && whole)
        transpose_squares(patch, LATHE_BF16, 1, s, LANES);
    else if (patch->type == LATHE_F16 && step == 1)
        transpose_ragged(patch, LATHE_F16, 1, s);
    else if (patch->type == LATHE_BF16 && step == 1)
        transpose_ragged(patch, LATHE_BF16, 1, s);
    else
        transpose_ragged(patch, patch->type, 0, s);
}

/* Inlined, because passing the stretch copies it with wide loads, which wait for every store before them. */
INLINE void transpose_stretch(const struct patch *patch, struct stretch s) {
    const int64_t step = patch->x.step * patch->x.stride;
    const bool f32 = patch->type == LATHE_F32, whole = s.pixels >= LANES;
    if (whole && f32 && step == 1 && s.channels == LANES)
        transpose_squares(patch, LATHE_F32, 1, &s, LANES);
    else if (whole && f32 && step == 2)
        transpose_squares(patch, LATHE_F32, 2, &s, s.channels);
    else if (f32 && step == 2 && s.pixels <= LANES / 2) /* the bound spares half the loads, and some shuffles */
        transpose_square(patch, LATHE_F32, 2, &s, s.channels, 0, min64(s.pixels, LANES / 2));
    else if (f32 && step == 2)
        transpose_square(patch, LATHE_F32, 2, &s, s.channels, 0, s.pixels);
    else if (f32 && step == 1)
        transpose_ragged(patch, LATHE_F32, 1, &s);
    else
        transpose_others(patch, &(struct stretch){s.index, s.channels, s.pixels, s.to, s.pitch});
}

INLINE void pad_pixels(const struct patch *patch, const struct blocks *blocks, int64_t row, int64_t begin, int64_t end,
                       float *to) {
    if (row >= 0 && patch->pad_mode != LATHE_PAD_ZEROS) {
        copy_padding(patch, blocks, row, begin, end, to);
        return;
    }
    for (int64_t x = begin; x < end; x++)
        for (int64_t block = 0; block < blocks->count; block++)
            store(to + block * blocks->block_pitch + x * blocks->pixel_pitch, splat(0));
}

void KERNEL(load_blocked)(const struct patch *patch, const struct blocks *to) {
    const struct span *x = &patch->x;
    const struct inside inside = inside_of(x);
    const int64_t row_pitch = x->count * to->pixel_pitch, column = (x->first + inside.begin * x->step) * x->stride;
    for (int64_t y = 0; y < patch->y.count; y++) {
        const int64_t row = source_of(patch, &patch->y, y);
        float *line = to->data + y * row_pitch;
        pad_pixels(patch, to, row, 0, row < 0 ? x->count : inside.begin, line);
        if (row < 0) continue;
        if (patch->channel_stride == 1)
            copy_pixels(patch, to, row + column, inside.end - inside.begin, line + inside.begin * to->pixel_pitch);
        pad_pixels(patch, to, row, inside.end, x->count, line);
    }
    if (patch->channel_stride == 1) return;
    for (int64_t block = 0, c = 0; block < to->count; block++, c += to->depth)
        for (int64_t y = 0; y < patch->y.count; y++) {
            const int64_t row = source_of(patch, &patch->y, y);
            if (row < 0) continue;
            float *line = to->data + block * to->block_pitch + y * row_pitch;
            transpose_stretch(patch,
                              (struct stretch){row + column + c * patch->channel_stride,
                                               clamp64(patch->channels - c, 0, to->depth), inside.end - inside.begin,
                                               line + inside.begin * to->pixel_pitch, to->pixel_pitch});
        }
}

/* Pixels [begin, end) of a row, each with `together` channels. */
INLINE void pad_row(const struct patch *patch, int64_t together, int64_t row, int64_t begin, int64_t end, float *to) {
    if (row < 0 || patch->pad_mode == LATHE_PAD_ZEROS) {
        for (int64_t i = begin * together; i < end * together; i += LANES) store(to + i, pinned(splat(0)));
        return;
    }
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = source_of(patch, &patch->x, x);
        for (int64_t c = 0; c < together; c++)
            to[x * together + c] = column < 0 ? 0 : number_load(patch->type, patch->data, row + column + c);
    }
}

INLINE void copy_run(enum lathe_type type, const void *data, int64_t index, int64_t count, float *to) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) store(to + i, pinned(load_run(type, data, index + i, LANES)));
    if (i < count) store(to + i, load_run(type, data, index + i, count - i));
}

void KERNEL(load_runs)(const struct patch *given, int64_t taps, float *to, int64_t channel_pitch, int64_t row_pitch) {
    struct patch patch = *given;
    patch.x.count = (patch.x.count - 1) * patch.x.step + taps;
    patch.x.step = 1;
    const struct inside inside = inside_of(&patch.x);
    const int64_t together = patch.x.stride, count = (inside.end - inside.begin) * together;
    for (int64_t c = 0; c < patch.channels; c += together, to += channel_pitch)
        for (int64_t y = 0; y < patch.y.count; y++) {
            float *line = to + y * row_pitch;
            int64_t row = source_of(&patch, &patch.y, y);
            if (row >= 0) {
                row += c * patch.channel_stride;
                pad_row(&patch, together, row, 0, inside.begin, line);
#define BODY(type)                                                                                                     \
    copy_run(type, patch.data, row + (patch.x.first + inside.begin) * together, count, line + inside.begin * together)
                WITH_DENSE_TYPE(patch.type, BODY)
#undef BODY
            }
            pad_row(&patch, together, row, row < 0 ? 0 : inside.end, patch.x.count, line);
        }
}

INLINE void copy_rows(const struct patch *given, enum lathe_type type, int64_t step, float *to, int64_t channel_pitch,
                      int64_t row_pitch) {
    const struct patch patch = *given;
    const struct inside inside = inside_of(&patch.x);
    for (int64_t c = 0; c < patch.channels; c++)
        for (int64_t y = 0; y < patch.y.count; y++) {
            float *line = to + c * channel_pitch + y * row_pitch;
            int64_t row = source_of(&patch, &patch.y, y), x = 0;
            if (row >= 0) {
                row += c * patch.channel_stride;
                const int64_t index = row + patch.x.first * patch.x.stride;
                pad_row(&patch, 1, row, 0, inside.begin, line);
                for (x = inside.begin; x + LANES <= inside.end; x += LANES)
                    store(line + x, pinned(load_elements(type, patch.data, index + x * step, step, LANES)));
                if (x < inside.end)
                    store(line + x, load_elements(type, patch.data, index + x * step, step, inside.end - x));
                x = inside.end;
            }
            pad_row(&patch, 1, row, x, patch.x.count, line);
        }
}

/* From channels-last x: up to a vector of pixels, each with up to a vector of channels. */
static void untangle_square(const struct patch *patch, int64_t index, int64_t channels, int64_t pixels, float *to,
                            int64_t channel_pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    vec square[LANES];
    if (pixels == LANES) {
#define BODY(type)                                                                                                     \
    UNROLLED for (int x = 0; x < LANES; x++) square[x] = load_run(type, patch->data, index + x * step, channels)
        WITH_DENSE_TYPE(patch->type, BODY)
#undef BODY
    } else {
        UNROLLED
        for (int x = 0; x < LANES; x++)
            square[x] = x < pixels ? load_any(patch, index + x * step, 1, channels) : splat(0);
    }
    /* The processor does not foresee a walk across the pixels. */
    UNROLLED
    for (int x = 0; x < LANES; x++)
        prefetch_far((const char *)patch->data + (index + (LANES + x) * step) * type_bytes(patch->type));
    transpose(square);
    UNROLLED
    for (int c = 0; c < LANES; c++) {
        if (c < channels) store(to + c * channel_pitch, square[c]);
    }
}

static void untangle_rows(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch) {
    const struct span *span = &patch->x;
    const struct inside inside = inside_of(span);
    for (int64_t y = 0; y < patch->y.count; y++, to += row_pitch) {
        const int64_t row = source_of(patch, &patch->y, y);
        for (int64_t c = 0; c < patch->channels; c++)
            pad_row(patch, 1, row < 0 ? row : row + c, 0, row < 0 ? span->count : inside.begin, to + c * channel_pitch);
        if (row < 0) continue;
        for (int64_t x = inside.begin; x < inside.end; x += LANES)
            for (int64_t c = 0; c < patch->channels; c += LANES)
                untangle_square(patch, row + (span->first + x * span->step) * span->stride + c,
                                min64(LANES, patch->channels - c), min64(LANES, inside.end - x),
                                to + c * channel_pitch + x, channel_pitch);
        for (int64_t c = 0; c < patch->channels; c++)
            pad_row(patch, 1, row + c, inside.end, span->count, to + c * channel_pitch);
    }
}

void KERNEL(load_planar)(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    if (patch->channel_stride == 1 && patch->channels >= FEWEST_TO_TRANSPOSE)
        untangle_rows(patch, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 1)
        copy_rows(patch, LATHE_F32, 1, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 2)
        copy_rows(patch, LATHE_F32, 2, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 4)
        copy_rows(patch, LATHE_F32, 4, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F16 && step == 1)
        copy_rows(patch, LATHE_F16, 1, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_BF16 && step == 1)
        copy_rows(patch, LATHE_BF16, 1, to, channel_pitch, row_pitch);
    else
        copy_rows(patch, patch->type, step, to, channel_pitch, row_pitch);
}
