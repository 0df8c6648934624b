/* A convolution is linear, so a weighted sum of its outputs is the weights times weighted sums of the inputs. The
 * multipliers are a product of one odd number for each axis and one for the item: an odd multiplier cannot hide an
 * error modulo 2^32, and a product lets the innermost axis be summed alone. */
#include "base/arith.h"
#include "base/number.h"
#include "base/parallel.h"
#include "base/quant.h"
#include "base/random.h"
#include "base/status.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

enum { ITEM_AXIS = 3, CHANNEL_RUN = 64 };

static uint32_t multiplier(int axis, int64_t at) { return (uint32_t)random_bits(axis, at) | 1; }

/* Anything that is no small number, a NaN too, becomes one that no test expects. */
static uint32_t whole(float value) {
    return fabsf(value) < 0x1p30F ? (uint32_t)(int32_t)(value + copysignf(0.5F, value)) : 0x40000001;
}

void lt_checksum_add(const struct reference *r, enum lathe_type type, const void *tensor, uint32_t *per_filter) {
    /* A thread takes a run of filters, so that it reads whole cache lines in either layout. */
    const int64_t run = r->channels_last ? CHANNEL_RUN : 1, step = r->channels_last ? r->filters : 1;
#pragma omp parallel for if (worth_threads(r->items * r->filters * r->positions))
    for (int64_t first = 0; first < r->filters; first += run) {
        const int64_t count = min64(run, r->filters - first);
        uint32_t sums[CHANNEL_RUN] = {0};
        for (int64_t line = 0; line < r->items * r->out[0] * r->out[1]; line++) {
            const struct spot spot = {
                line / r->out[1] / r->out[0], first, {line / r->out[1] % r->out[0], line % r->out[1]}};
            const uint32_t outer =
                multiplier(ITEM_AXIS, spot.item) * multiplier(0, spot.at[0]) * multiplier(1, spot.at[1]);
            const int64_t start = lt_reference_y_index(r, &spot);
            for (int64_t at = 0; at < r->out[2]; at++) {
                const uint32_t factor = outer * multiplier(2, at);
                for (int64_t f = 0; f < count; f++)
                    sums[f] += factor * whole(number_load(type, tensor, start + at * step + f));
            }
        }
        for (int64_t f = 0; f < count; f++) per_filter[first + f] += sums[f];
    }
}

/* reach[tap * in + i]: the multipliers, added up, of the outputs that read input i through the tap. */
static uint32_t *reach_of_axis(const struct reference *r, int axis) {
    uint32_t *reach = calloc(r->kernel[axis] * r->in[axis], sizeof *reach);
    if (!reach) return NULL;
#pragma omp parallel for if (worth_threads(r->kernel[axis] * r->out[axis]))
    for (int64_t tap = 0; tap < r->kernel[axis]; tap++)
        for (int64_t at = 0; at < r->out[axis]; at++) {
            const int64_t source = lt_reference_source(r, axis, at, tap);
            if (source >= 0) reach[tap * r->in[axis] + source] += multiplier(axis, at);
        }
    return reach;
}

/* What each tap of one channel sees of x, summed over all outputs. */
static void sum_channel(const struct reference *r, const void *x, uint32_t *const reach[3], int64_t channel,
                        uint32_t *seen) {
    enum { PIECE = 512 };
    const int64_t width = r->in[2], step = r->channels_last ? r->channels : 1;
    for (int64_t line = 0; line < r->items * r->in[0] * r->in[1]; line++) {
        const int64_t item = line / r->in[1] / r->in[0], z = line / r->in[1] % r->in[0], y = line % r->in[1];
        const int64_t start = lt_reference_x_index(r, item, channel, (z * r->in[1] + y) * width);
        for (int64_t from = 0; from < width; from += PIECE) {
            const int64_t count = min64(PIECE, width - from);
            uint32_t values[PIECE];
            for (int64_t i = 0; i < count; i++)
                values[i] = whole(number_load(r->problem.x_type, x, start + (from + i) * step));
            for (int64_t tx = 0; tx < r->kernel[2]; tx++) {
                uint32_t along = 0;
                for (int64_t i = 0; i < count; i++) along += values[i] * reach[2][tx * width + from + i];
                along *= multiplier(ITEM_AXIS, item);
                for (int64_t tz = 0, tap = tx; tz < r->kernel[0]; tz++)
                    for (int64_t ty = 0; ty < r->kernel[1]; ty++, tap += r->kernel[2])
                        seen[tap] += along * reach[0][tz * r->in[0] + z] * reach[1][ty * r->in[1] + y];
            }
        }
    }
}

static lathe_status add_conv(const struct reference *r, const struct inputs *inputs, uint32_t *per_filter) {
    uint32_t *const reach[3] = {reach_of_axis(r, 0), reach_of_axis(r, 1), reach_of_axis(r, 2)};
    uint32_t *seen = calloc(r->channels * r->taps, sizeof *seen);
    const bool allocated = seen && reach[0] && reach[1] && reach[2];
    if (allocated) {
        const int64_t channels = r->channels / r->problem.groups, filters = r->filters / r->problem.groups;
#pragma omp parallel for if (worth_threads(r->items * r->channels * r->pixels))
        for (int64_t c = 0; c < r->channels; c++) sum_channel(r, inputs->x, reach, c, seen + c * r->taps);
#pragma omp parallel for if (worth_threads(r->filters * channels * r->taps))
        for (int64_t f = 0; f < r->filters; f++)
            for (int64_t c = 0; c < channels; c++) {
                const int64_t first = lt_reference_w_index(r, f, c);
                const uint32_t *taps = seen + (f / filters * channels + c) * r->taps;
                for (int64_t tap = 0; tap < r->taps; tap++)
                    per_filter[f] += taps[tap] * whole(number_load(r->problem.w_type, inputs->w, first + tap));
            }
    }
    for (int axis = 0; axis < 3; axis++) free(reach[axis]);
    free(seen);
    return allocated ? lt_ok() : lt_out_of_memory();
}

static lathe_status add_matmul(const struct reference *r, const struct inputs *inputs, uint32_t *per_filter) {
    const int64_t n = r->problem.n, k = r->channels;
    const uint32_t only_position = multiplier(0, 0) * multiplier(1, 0) * multiplier(2, 0);
    uint32_t *seen = calloc(r->problem.batch * k, sizeof *seen);
    if (!seen) return lt_out_of_memory();
    for (int64_t item = 0; item < r->items; item++) {
        const uint32_t factor = only_position * multiplier(ITEM_AXIS, item);
        uint32_t *sums = seen + item / n * k;
        for (int64_t c = 0; c < k; c++)
            sums[c] += factor * whole(number_load(r->problem.x_type, inputs->x, item * k + c));
    }
#pragma omp parallel for if (worth_threads(r->problem.batch * r->filters * k))
    for (int64_t f = 0; f < r->filters; f++)
        for (int64_t b = 0; b < r->problem.batch; b++)
            for (int64_t block = 0; block * QUANT_BLOCK < k; block++) {
                float w[QUANT_BLOCK];
                const int64_t count = lt_reference_w_block(r, inputs->w, b * r->filters + f, block, w);
                uint32_t sum = 0;
                for (int64_t i = 0; i < count; i++) sum += seen[b * k + block * QUANT_BLOCK + i] * whole(w[i]);
                per_filter[f] += sum;
            }
    free(seen);
    return lt_ok();
}

lathe_status lt_checksum_expected(const struct reference *r, const struct inputs *inputs, uint32_t *per_filter) {
    uint32_t all_multipliers = 1;
    for (int axis = 0; axis <= ITEM_AXIS; axis++) {
        uint32_t sum = 0;
        for (int64_t at = 0; at < (axis == ITEM_AXIS ? r->items : r->out[axis]); at++) sum += multiplier(axis, at);
        all_multipliers *= sum;
    }
    for (int64_t f = 0; f < r->filters; f++)
        per_filter[f] = r->problem.bias ? whole(inputs->bias[f]) * all_multipliers : 0;
    if (r->problem.residual) lt_checksum_add(r, r->problem.y_type, inputs->residual, per_filter);
    return r->problem.op == LATHE_MATMUL ? add_matmul(r, inputs, per_filter) : add_conv(r, inputs, per_filter);
}
