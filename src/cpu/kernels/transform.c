/* Winograd's transforms, for any number of points. Two points that differ only in sign share their
 * even and their odd terms, which halves the work: 12 operations for six points, 24 for eight. */
#include "cpu/kernels/simd.h"

/* The sum of coefficient[i] * value[2 i], with a last coefficient of 1 after the `degree` given. */
INLINE vec alternate_sum(const float *coefficient, int degree, const vec *value) {
    vec sum = value[2 * (int64_t)degree];
    UNROLLED for (int i = 0; i < degree; i++, value += 2) sum += coefficient[i] * *value;
    return sum;
}

INLINE void input_once(const struct transform *t, int points, const float *from, int64_t from_step, float *to,
                       int64_t to_step) {
    const int pairs = (points - 1) / 2, has_zero = (points - 1) % 2;
    vec x[MAX_POINTS];
    UNROLLED for (int i = 0; i < points; i++, from += from_step) x[i] = pinned(load(from));
    UNROLLED for (int p = 0; p < pairs; p++, to += 2 * to_step) {
        const vec even = alternate_sum(t->others[p], pairs - 1, x + has_zero);
        const vec odd = alternate_sum(t->others[p], pairs - 1, x + has_zero + 1);
        store(to, odd + t->power[1][p] * even);
        store(to + to_step, odd - t->power[1][p] * even);
    }
    store(to, alternate_sum(t->all, pairs, x + has_zero));
    if (has_zero) store(to + to_step, alternate_sum(t->all, pairs, x));
}

INLINE void output_once(const struct transform *t, int points, const float *from, int64_t from_step, float *to,
                        int64_t to_step) {
    const int pairs = (points - 1) / 2, has_zero = (points - 1) % 2;
    vec part[2][MAX_PAIRS];
    UNROLLED for (int p = 0; p < pairs; p++, from += 2 * from_step) {
        const vec plus = pinned(load(from)), minus = pinned(load(from + from_step));
        part[0][p] = plus + minus;
        part[1][p] = plus - minus;
    }
    UNROLLED for (int i = 0; i < (points > 1 ? points - 1 : 1); i++, to += to_step) {
        const bool last = i + 1 == t->outputs;
        vec sum = last ? load(from) : splat(0);
        if (i == 0 && has_zero) sum += load(from + from_step);
        UNROLLED for (int p = 0; p < pairs; p++) sum += i ? t->power[i][p] * part[i % 2][p] : part[0][p];
        store(to, sum);
        if (last) break;
    }
}

INLINE void sweep_over(const struct transform *restrict t, const struct sweep *given, bool input, int points) {
    const struct sweep s = *given;
    for (int64_t outer = 0; outer < s.count[2]; outer++)
        for (int64_t middle = 0; middle < s.count[1]; middle++) {
            const float *from = s.from.data + outer * s.from.pitch[2] + middle * s.from.pitch[1];
            float *to = s.to.data + outer * s.to.pitch[2] + middle * s.to.pitch[1];
            for (int64_t inner = 0; inner < s.count[0]; inner++, from += s.from.pitch[0], to += s.to.pitch[0]) {
                if (input)
                    input_once(t, points, from, s.from.step, to, s.to.step);
                else
                    output_once(t, points, from, s.from.step, to, s.to.step);
            }
        }
}

void KERNEL(transform_input)(const struct transform *restrict transform, const struct sweep *sweep) {
#define BODY(n) sweep_over(transform, sweep, true, n)
    WITH_CONSTANT(transform->points, MAX_POINTS, BODY)
#undef BODY
}

void KERNEL(transform_output)(const struct transform *restrict transform, const struct sweep *sweep) {
#define BODY(n) sweep_over(transform, sweep, false, n)
    WITH_CONSTANT(transform->points, MAX_POINTS, BODY)
#undef BODY
}

/* Half a vector's lanes, which as f64 fill a register. */
typedef double doubles __attribute__((vector_size(4 * LANES)));
typedef float singles __attribute__((vector_size(2 * LANES), aligned(4), may_alias));

void KERNEL(transform_weights)(const struct weight_transform *t, const float *taps, int64_t height, int64_t width,
                               float *to, int64_t point_pitch) {
    for (int64_t j = 0; j < t->points_x; j++) {
        doubles row[MAX_POINTS][2];
        for (int64_t y = 0; y < height; y++) {
            doubles sum[2] = {0};
            for (int64_t x = 0; x < width; x++) {
                const singles *tap = (const singles *)(taps + y * t->row_pitch + x * t->tap_pitch);
                UNROLLED for (int h = 0; h < 2; h++) sum[h] +=
                    t->along_x[j][x] * __builtin_convertvector(tap[h], doubles);
            }
            UNROLLED for (int h = 0; h < 2; h++) row[y][h] = sum[h];
        }
        for (int64_t i = 0; i < t->points_y; i++) {
            doubles sum[2] = {0};
            for (int64_t y = 0; y < height; y++) {
                UNROLLED for (int h = 0; h < 2; h++) sum[h] += t->along_y[i][y] * row[y][h];
            }
            singles *point = (singles *)(to + (i * t->points_x + j) * point_pitch);
            UNROLLED for (int h = 0; h < 2; h++) point[h] = __builtin_convertvector(sum[h], singles);
        }
    }
}
