/* Copies a patch of x into scratch as f32, with its padding written out. */
#include "cpu/kernels/simd.h"
#include "problem/form.h"

/* The part [begin, end) of a span that needs no padding. */
struct inside {
    int64_t begin, end;
};

static struct inside inside_of(const struct span *span) {
    const int64_t before = max64(-span->first, 0), within = max64(span->size - span->first, 0);
    if (span->step == 1) return (struct inside){min64(before, span->count), min64(within, span->count)};
    return (struct inside){min64(ceil_div(before, span->step), span->count),
                           min64(ceil_div(within, span->step), span->count)};
}

/* The element offset of a span's i-th coordinate; negative for a zero. */
INLINE int64_t source_of(const struct patch *patch, const struct span *span, int64_t i) {
    return patch->data ? form_source(patch->pad_mode, span->first + i * span->step, span->size) * span->stride : -1;
}

static __attribute__((noinline)) vec load_any(const struct patch *patch, int64_t index, int64_t step, int64_t count) {
    return load_elements(patch->type, patch->data, index, step, count);
}

/* `dense` promises consecutive f32 values. */
INLINE vec load_run(const struct patch *patch, bool dense, int64_t index, int64_t step, int64_t count) {
    return dense ? load_first((const float *)patch->data + index, count) : load_any(patch, index, step, count);
}

/* Pixels [begin, end) of a row, one at a time: for channels-last data, and for padding. */
static void copy_pixels(const struct patch *given, const struct blocks *blocks, int64_t row, int64_t begin, int64_t end,
                        float *to) {
    const struct patch patch = *given;
    const struct blocks b = *blocks;
    const bool dense = patch.type == LATHE_F32 && patch.channel_stride == 1;
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = row < 0 ? -1 : source_of(&patch, &patch.x, x);
        for (int64_t block = 0, c = 0; block < b.count; block++, c += b.depth) {
            vec value = {0};
            if (column >= 0 && c < patch.channels)
                value = load_run(given, dense, row + column + c * patch.channel_stride, patch.channel_stride,
                                 min64(b.depth, patch.channels - c));
            store(to + block * b.block_pitch + x * b.pixel_pitch, value);
        }
    }
}

INLINE void transpose_square(const struct patch *patch, bool dense, int64_t index, int64_t channels, int64_t pixels,
                             float *to, int64_t pitch) {
    const int64_t stride = patch->channel_stride, step = patch->x.step * patch->x.stride;
    vec square[LANES];
    UNROLLED for (int c = 0; c < LANES; c++, index += stride) {
        square[c] = c < channels ? load_run(patch, dense, index, step, pixels) : splat(0);
    }
    transpose(square);
    UNROLLED for (int x = 0; x < LANES; x++, to += pitch) {
        if (x < pixels) store(to, square[x]);
    }
}

static void transpose_pixels(const struct patch *patch, int64_t index, int64_t channels, int64_t pixels, float *to,
                             int64_t pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    const bool dense = patch->type == LATHE_F32 && step == 1;
    int64_t x = 0;
    if (dense && channels == LANES)
        for (; x + LANES <= pixels; x += LANES)
            transpose_square(patch, true, index + x, LANES, LANES, to + x * pitch, pitch);
    for (; x < pixels; x += LANES) {
        const int64_t count = min64(LANES, pixels - x);
        if (dense)
            transpose_square(patch, true, index + x, channels, count, to + x * pitch, pitch);
        else
            transpose_square(patch, false, index + x * step, channels, count, to + x * pitch, pitch);
    }
}

void KERNEL(load_blocked)(const struct patch *patch, const struct blocks *to) {
    const struct span *x = &patch->x;
    const int64_t row_pitch = x->count * to->pixel_pitch;
    if (patch->channel_stride == 1) {
        for (int64_t y = 0; y < patch->y.count; y++)
            copy_pixels(patch, to, source_of(patch, &patch->y, y), 0, x->count, to->data + y * row_pitch);
        return;
    }
    const struct inside inside = inside_of(x);
    const int64_t column = (x->first + inside.begin * x->step) * x->stride;
    for (int64_t y = 0; y < patch->y.count; y++) {
        const int64_t row = source_of(patch, &patch->y, y);
        copy_pixels(patch, to, row, 0, row < 0 ? x->count : inside.begin, to->data + y * row_pitch);
        if (row >= 0) copy_pixels(patch, to, row, inside.end, x->count, to->data + y * row_pitch);
    }
    for (int64_t block = 0, c = 0; block < to->count; block++, c += to->depth)
        for (int64_t y = 0; y < patch->y.count; y++) {
            const int64_t row = source_of(patch, &patch->y, y);
            if (row < 0) continue;
            transpose_pixels(patch, row + column + c * patch->channel_stride,
                             clamp64(patch->channels - c, 0, to->depth), inside.end - inside.begin,
                             to->data + block * to->block_pitch + y * row_pitch + inside.begin * to->pixel_pitch,
                             to->pixel_pitch);
        }
}

INLINE void pad_row(const struct patch *patch, int64_t row, int64_t begin, int64_t end, float *to) {
    if (row < 0 || patch->pad_mode == LATHE_PAD_ZEROS) {
        for (int64_t x = begin; x < end; x += LANES) store(to + x, pinned(splat(0)));
        return;
    }
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = source_of(patch, &patch->x, x);
        to[x] = column < 0 ? 0 : number_load(patch->type, patch->data, row + column);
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
                pad_row(&patch, row, 0, inside.begin, line);
                for (x = inside.begin; x + LANES <= inside.end; x += LANES)
                    store(line + x, pinned(load_elements(type, patch.data, index + x * step, step, LANES)));
                if (x < inside.end)
                    store(line + x, load_elements(type, patch.data, index + x * step, step, inside.end - x));
                x = inside.end;
            }
            pad_row(&patch, row, x, patch.x.count, line);
        }
}

void KERNEL(load_planar)(const struct patch *patch, float *to, int64_t channel_pitch, int64_t row_pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    if (patch->type == LATHE_F32 && step == 1)
        copy_rows(patch, LATHE_F32, 1, to, channel_pitch, row_pitch);
    else if (patch->type == LATHE_F32 && step == 2)
        copy_rows(patch, LATHE_F32, 2, to, channel_pitch, row_pitch);
    else
        copy_rows(patch, patch->type, step, to, channel_pitch, row_pitch);
}
