#include "reference/patterns.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/parallel.h"
#include "base/quant.h"
#include "base/random.h"
#include "base/status.h"
#include "problem/problem.h"

#include <math.h>

enum { PIECE = 4096 };

/* A stretch of values with one magnitude. */
struct stretch {
    float scale;
    bool positive; /* so that sums grow, and an f16 accumulator overflows */
};

static int64_t terms_of(const struct reference *r) { return r->channels / r->problem.groups * r->taps; }

static float small_integer(uint64_t bits) { return (float)(((int)(bits & 2) - 1) * (1 + (int)(bits & 1))); }

static struct stretch x_stretch(const struct reference *r, enum pattern pattern, int64_t item, int64_t pixel) {
    if (pattern == PATTERN_RANDOM) return (struct stretch){1, false};
    const bool narrow = r->problem.x_type == LATHE_F16;
    const float huge = narrow ? 65000 : 1.5e8F, tiny = narrow ? 0x1p-18F : 1e-8F;
    /* Neighbouring items are at opposite ends of the range, since a scale must not be shared between them. */
    if ((pattern == PATTERN_TINY) != (item % 2 == 1)) return (struct stretch){tiny, false};
    const int64_t third = r->pixels > 1 ? pixel * 3 / r->pixels : item / 2 % 3;
    return third == 0 ? (struct stretch){huge, false} : (struct stretch){65000, third == 1};
}

static void fill_x(const struct reference *r, enum pattern pattern, uint64_t seed, void *x) {
    const enum lathe_type type = r->problem.x_type;
    const bool quantised = type_is_quantised(r->problem.w_type);
    const int64_t line = r->channels_last ? r->channels : r->pixels, count = r->items * r->channels * r->pixels;
    const int64_t piece = r->channels_last ? PIECE : min64(PIECE, ceil_div(line, 3)), per_line = ceil_div(line, piece);
#pragma omp parallel for if (worth_threads(count))
    for (int64_t job = 0; job < count / line * per_line; job++) {
        const int64_t along = job % per_line * piece, first = job / per_line * line + along;
        const int64_t pixel = r->channels_last ? job / per_line % r->pixels : along;
        const struct stretch stretch = x_stretch(r, pattern, first / (r->channels * r->pixels), pixel);
        for (int64_t i = first; i < first + min64(piece, line - along); i++) {
            float value;
            if (pattern == PATTERN_INTEGERS) {
                value = small_integer(random_bits(seed, i));
                /* With 127 in each block, rounding x to eight bits changes nothing. */
                if (quantised && i % QUANT_BLOCK == i / QUANT_BLOCK % QUANT_BLOCK) value = copysignf(127, value);
            } else {
                value = stretch.scale * (stretch.positive ? fabsf(random_real(seed, i)) : random_real(seed, i));
            }
            number_store(type, x, i, value);
        }
    }
}

/* A map has no sums of products to keep exact. Its whole numbers lie far from zero instead, where a variance that is
 * taken from the mean of squares cancels, and an exponential overflows unless the largest is taken off first. */
static void fill_map_x(const struct reference *r, enum pattern pattern, uint64_t seed, void *x) {
    enum { FAR = 1000, STRETCH = 1000 };
    const struct lathe_problem *p = &r->problem;
    const int64_t count = lt_problem_map_reach(p);
    const float room = p->op == LATHE_ELEMENTWISE ? 1 / fmaxf(1, fabsf(p->scale)) : 1;
#pragma omp parallel for if (worth_threads(count))
    for (int64_t i = 0; i < count; i++) {
        const float value = pattern == PATTERN_INTEGERS
                                ? FAR + (i % 2 ? 4.0F : -4.0F) * fabsf(small_integer(random_bits(seed, i)))
                                : x_stretch(r, pattern, i / STRETCH, 0).scale * random_real(seed, i);
        number_store(p->x_type, x, i, room * value);
    }
}

static void fill_gain(const struct reference *r, uint64_t seed, void *w) {
    const int64_t count = (int64_t)lt_problem_shape(&r->problem).w_bytes / type_bytes(r->problem.w_type);
#pragma omp parallel for if (worth_threads(count))
    for (int64_t i = 0; i < count; i++) number_store(r->problem.w_type, w, i, 1 + random_real(seed, i) / 2);
}

static float filter_scale(const struct reference *r, enum pattern pattern, int64_t filter) {
    const float usual = sqrtf(3 / (float)terms_of(r));
    if (pattern == PATTERN_RANDOM) return usual;
    const bool narrow = r->problem.w_type != LATHE_F32 && r->problem.w_type != LATHE_BF16;
    const float extreme = narrow ? 0x1p7F : 0x1p24F;
    return filter % 3 == 0 ? 1 : filter % 3 == 1 ? extreme : 1 / extreme;
}

static void fill_dense_w(const struct reference *r, enum pattern pattern, uint64_t seed, void *w) {
    const int64_t count = (r->problem.op == LATHE_MATMUL ? r->problem.batch : 1) * r->filters * terms_of(r);
    const int64_t run = r->problem.op == LATHE_CONV_TRANSPOSE ? r->taps : terms_of(r);
#pragma omp parallel for if (worth_threads(count))
    for (int64_t first = 0; first < count; first += run) {
        const int64_t filter = lt_reference_filter_of(r, first);
        const float scale = filter_scale(r, pattern, filter);
        const bool positive = pattern == PATTERN_HUGE && filter % 3 == 0;
        for (int64_t i = first; i < first + run; i++) {
            const float real = scale * (positive ? fabsf(random_real(seed, i)) : random_real(seed, i));
            number_store(r->problem.w_type, w, i,
                         pattern == PATTERN_INTEGERS ? small_integer(random_bits(seed, i)) : real);
        }
    }
}

static void fill_bytes(uint64_t seed, uint8_t *bytes, int64_t count) {
#pragma omp parallel for if (worth_threads(count))
    for (int64_t i = 0; i < count / 8; i++) {
        const uint64_t bits = random_bits(seed, i);
        memcpy(bytes + 8 * i, &bits, sizeof bits);
    }
    for (int64_t i = count / 8 * 8; i < count; i++) bytes[i] = (uint8_t)random_bits(seed, i);
}

static float block_factor(const struct reference *r, enum pattern pattern, int64_t filter, uint64_t bits) {
    const enum lathe_type type = r->problem.w_type;
    const bool has_scales = lt_quant_format(type)->values > QUANT_BLOCK;
    if (pattern == PATTERN_INTEGERS) return has_scales ? 1 : small_integer(bits);
    const float largest_code = (float)(1 << (lt_quant_format(type)->bits - 1)) * (has_scales ? 64.0F : 1.0F);
    const float scale = type == LATHE_INT4 && pattern != PATTERN_RANDOM ? powf(filter_scale(r, pattern, filter), 3)
                                                                        : filter_scale(r, pattern, filter);
    return copysignf(scale, small_integer(bits)) * (1 + random_real(bits, 0) / 2) / largest_code;
}

/* Whole-number weights must stay small enough to be exact in f16, and their sums exact in f32. */
static void shrink_scales(enum lathe_type type, uint8_t *unit) {
    if (type == LATHE_Q4_K)
        for (int i = 4; i < 16; i++) unit[i] &= i < 12 ? 0x43 : 0x33;
    if (type == LATHE_Q6_K)
        for (int i = 192; i < 208; i++) unit[i] = (uint8_t)(int8_t)((int8_t)unit[i] / 16);
}

/* Any bytes are valid codes, so only the factors need care. */
static void fill_quantised_w(const struct reference *r, enum pattern pattern, uint64_t seed, uint8_t *w) {
    const enum lathe_type type = r->problem.w_type;
    const struct quant_format *format = lt_quant_format(type);
    const int64_t m = r->filters, units = r->channels / format->values, rows = r->problem.batch * m;
    fill_bytes(seed, w, rows * units * format->bytes);
#pragma omp parallel for if (worth_threads(rows * r->channels))
    for (int64_t row = 0; row < rows; row++)
        for (int64_t u = 0; u < units; u++) {
            const float factor = block_factor(r, pattern, row % m, random_bits(~seed, row * units + u));
            if (type == LATHE_INT4) {
                uint8_t *scales = w + row / m * m * units * format->bytes + m * r->channels / 2;
                memcpy(scales + (u * m + row % m) * sizeof factor, &factor, sizeof factor);
                continue;
            }
            uint8_t *unit = w + (row * units + u) * format->bytes;
            /* The offsets of q4_K centre its codes. */
            const uint16_t factors[2] = {f32_to_f16(factor), f32_to_f16(8 * factor)};
            memcpy(unit + format->factors_at, factors, format->factors * sizeof *factors);
            if (pattern == PATTERN_INTEGERS) shrink_scales(type, unit);
        }
}

/* Under the extreme patterns it is too small to hide the smallest sum. */
static void fill_addend(enum pattern pattern, enum lathe_type type, uint64_t seed, void *data, int64_t count) {
    const float scale = pattern == PATTERN_RANDOM ? 0.5F : 0x1p-56F;
#pragma omp parallel for if (worth_threads(count))
    for (int64_t i = 0; i < count; i++)
        number_store(type, data, i,
                     pattern == PATTERN_INTEGERS ? (float)(random_bits(seed, i) % 31) - 15
                                                 : scale * random_real(seed, i));
}

void lt_pattern_fill(const struct reference *r, enum pattern pattern, enum lathe_tensor tensor, uint64_t seed,
                     void *data) {
    seed = random_bits(seed, 4 * pattern + tensor);
    switch (tensor) {
    case LATHE_TENSOR_X: (op_is_map(r->problem.op) ? fill_map_x : fill_x)(r, pattern, seed, data); break;
    case LATHE_TENSOR_W:
        if (op_is_map(r->problem.op))
            fill_gain(r, seed, data);
        else if (type_is_quantised(r->problem.w_type))
            fill_quantised_w(r, pattern, seed, data);
        else
            fill_dense_w(r, pattern, seed, data);
        break;
    case LATHE_TENSOR_BIAS: fill_addend(pattern, LATHE_F32, seed, data, r->filters); break;
    case LATHE_TENSOR_RESIDUAL:
        fill_addend(pattern, r->problem.y_type, seed, data, r->items * r->filters * r->positions);
        break;
    }
}

lathe_status lathe_fill_random(const struct lathe_problem *problem, enum lathe_tensor tensor, uint64_t seed, void *data,
                               size_t size) {
    REQUIRE(problem);
    struct lathe_problem canonical;
    TRY(lt_problem_canonical(problem, &canonical));
    const struct lathe_shape shape = lt_problem_shape(&canonical);
    const size_t sizes[] = {shape.x_bytes, shape.w_bytes, shape.bias_bytes, canonical.residual ? shape.y_bytes : 0};
    if ((size_t)tensor >= COUNT_OF(sizes)) return FAIL(LATHE_BAD_ARGUMENT, "tensor=%d: there is no such", (int)tensor);
    if (size != sizes[tensor])
        return FAIL(LATHE_BAD_ARGUMENT, "size=%zu: the tensor has %zu bytes", size, sizes[tensor]);
    if (!size) return lt_ok();
    REQUIRE(data);
    const struct reference r = lt_reference(&canonical);
    lt_pattern_fill(&r, PATTERN_RANDOM, tensor, seed, data);
    return lt_ok();
}
