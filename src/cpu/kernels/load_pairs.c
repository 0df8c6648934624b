/* Copies a patch of bf16 into the blocked layout with no widening: each lane takes two neighbouring channels. */
#include "cpu/kernels/patch.h"

INLINE vec pairs_of_pixel(const uint16_t *from, int64_t stride, int64_t channels) {
    if (stride == 1) return (vec)_mm512_maskz_loadu_epi16((__mmask32)((1ULL << channels) - 1), from);
    uint16_t bits[2 * LANES] = {0};
    for (int64_t c = 0; c < channels; c++) bits[c] = from[c * stride];
    return (vec)_mm512_loadu_si512(bits);
}

/* Pixels [begin, end) of a row, one at a time: for channels-last data, and for padding. */
static void copy_pixels(const struct patch *given, const struct blocks *blocks, int64_t row, int64_t begin, int64_t end,
                        float *to) {
    const struct patch patch = *given;
    const struct blocks b = *blocks;
    for (int64_t x = begin; x < end; x++) {
        const int64_t column = row < 0 ? -1 : source_of(&patch, &patch.x, x);
        for (int64_t block = 0, c = 0; block < b.count; block++, c += 2 * b.depth)
            store(to + block * b.block_pitch + x * b.pixel_pitch,
                  column < 0 || c >= patch.channels
                      ? splat(0)
                      : pairs_of_pixel((const uint16_t *)patch.data + row + column + c * patch.channel_stride,
                                       patch.channel_stride, min64(2 * b.depth, patch.channels - c)));
    }
}

INLINE void transpose_square(const struct patch *patch, int64_t index, int64_t step, int64_t channels, int64_t pixels,
                             float *to, int64_t pitch) {
    const int64_t stride = patch->channel_stride;
    vec square[LANES];
    UNROLLED for (int pair = 0; pair < LANES; pair++, index += 2 * stride) {
        uvec bits = {0};
        if (2 * pair < channels) bits = (uvec)load_elements(LATHE_BF16, patch->data, index, step, pixels) >> 16;
        if (2 * pair + 1 < channels) bits |= (uvec)load_elements(LATHE_BF16, patch->data, index + stride, step, pixels);
        square[pair] = (vec)bits;
    }
    transpose(square);
    UNROLLED for (int x = 0; x < LANES; x++, to += pitch) {
        if (x < pixels) store(to, square[x]);
    }
}

static void transpose_row(const struct patch *patch, int64_t index, int64_t channels, int64_t pixels, float *to,
                          int64_t pitch) {
    const int64_t step = patch->x.step * patch->x.stride;
    for (int64_t x = 0; x < pixels; x += LANES) {
        if (step == 1)
            transpose_square(patch, index + x, 1, channels, min64(LANES, pixels - x), to + x * pitch, pitch);
        else
            transpose_square(patch, index + x * step, step, channels, min64(LANES, pixels - x), to + x * pitch, pitch);
    }
}

void KERNEL(load_blocked)(const struct patch *patch, const struct blocks *to) {
    const struct span *x = &patch->x;
    const struct inside inside = inside_of(x);
    const bool planar = patch->channel_stride != 1;
    const int64_t row_pitch = x->count * to->pixel_pitch, column = (x->first + inside.begin * x->step) * x->stride;
    for (int64_t y = 0; y < patch->y.count; y++) {
        const int64_t row = source_of(patch, &patch->y, y);
        copy_pixels(patch, to, row, 0, planar && row >= 0 ? inside.begin : inside.end, to->data + y * row_pitch);
        copy_pixels(patch, to, row, inside.end, x->count, to->data + y * row_pitch);
    }
    for (int64_t block = 0, c = 0; planar && block < to->count; block++, c += 2 * to->depth)
        for (int64_t y = 0; y < patch->y.count; y++) {
            const int64_t row = source_of(patch, &patch->y, y);
            if (row >= 0)
                transpose_row(patch, row + column + c * patch->channel_stride,
                              clamp64(patch->channels - c, 0, 2 * to->depth), inside.end - inside.begin,
                              to->data + block * to->block_pitch + y * row_pitch + inside.begin * to->pixel_pitch,
                              to->pixel_pitch);
        }
}
