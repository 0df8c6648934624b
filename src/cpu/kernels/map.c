/* The maps, which go from x to y with no scratch between. */
#include "cpu/kernels/sink.h"

#include <float.h>
#include <math.h>

/* A span is summed in blocks that stay in the first cache, and whose f32 sums lose little. Blocks add up in f64. */
enum { BLOCK = 64 * LANES };

struct block {
    const void *x;
    enum lathe_type type;
    int64_t first, count;
};

INLINE vec larger(vec a, vec b) { return choose(a > b, a, b); }

/* Lanes past the block's end get `filler`. */
INLINE vec values_at(const struct block *block, int64_t at, float filler) {
    const int64_t count = block->count - at;
    if (count >= LANES) return load_elements(block->type, block->x, block->first + at, 1, LANES);
    return choose(lane_numbers() < (int32_t)count, load_elements(block->type, block->x, block->first + at, 1, count),
                  splat(filler));
}

INLINE float total(vec sums) {
    ACROSS_LANES(sums, add);
    return sums[0];
}

/* Squares are taken around each block's own mean, so a mean far from zero cancels nothing. */
static struct curve fit_group_norm(struct block span, float epsilon) {
    double mean = 0, squares = 0;
    for (int64_t done = 0; done < span.count; done += BLOCK) {
        const struct block block = {span.x, span.type, span.first + done, min64(BLOCK, span.count - done)};
        vec sums = {0}, own_squares = {0};
        for (int64_t at = 0; at < block.count; at += LANES) sums += values_at(&block, at, 0);
        const float own_mean = total(sums) / (float)block.count;
        for (int64_t at = 0; at < block.count; at += LANES) {
            const vec distance = values_at(&block, at, own_mean) - own_mean;
            own_squares += distance * distance;
        }
        const double shift = own_mean - mean, share = (double)block.count / (double)(done + block.count);
        mean += shift * share;
        squares += total(own_squares) + shift * shift * (double)done * share;
    }
    return (struct curve){(float)mean, (float)(1 / sqrt(squares / (double)span.count + epsilon))};
}

static struct curve fit_softmax(struct block span, float rate) {
    vec largest = splat(-FLT_MAX);
    for (int64_t at = 0; at < span.count; at += LANES) largest = larger(values_at(&span, at, -FLT_MAX), largest);
    ACROSS_LANES(largest, larger);
    double sum = 0;
    for (int64_t done = 0; done < span.count; done += BLOCK) {
        vec sums = {0};
        for (int64_t at = done; at < min64(done + BLOCK, span.count); at += LANES)
            sums += decay((values_at(&span, at, -INFINITY) - largest) * rate);
        sum += total(sums);
    }
    return (struct curve){largest[0], (float)(1 / sum), rate};
}

struct curve KERNEL(fit)(const struct lathe_problem *problem, const void *x, int64_t first, int64_t count) {
    const struct block span = {x, problem->x_type, first, count};
    return problem->op == LATHE_SOFTMAX ? fit_softmax(span, problem->scale) : fit_group_norm(span, problem->epsilon);
}

static __attribute__((noinline)) vec gather(struct strand strand, int64_t at, int64_t count) {
    return load_elements(strand.type, strand.data, strand.first + at * strand.step, strand.step, count);
}

INLINE vec strand_at(const struct strand *strand, int64_t at, int64_t count) {
    return strand->step == 1 ? load_run(strand->type, strand->data, strand->first + at, count)
                             : gather(*strand, at, count);
}

#define HALF_LANE(i) ((i) / 2)

INLINE vec repeated_at(const struct mapping *m, int64_t at, int64_t count) {
    if (m->repeat == 2) {
        const vec sources = strand_at(&m->x, at / 2, (count + 1) / 2);
        return SHUFFLE(sources, sources, HALF_LANE);
    }
    float values[LANES] = {0};
    for (int64_t i = 0, source = at / m->repeat, phase = at % m->repeat; i < count; i++) {
        values[i] = number_load(m->x.type, m->x.data, m->x.first + source * m->x.step);
        if (++phase < m->repeat) continue;
        phase = 0;
        source++;
    }
    return load(values);
}

/* What a strand that stands still holds, or `absent`. */
INLINE vec constant_of(const struct strand *strand, float absent) {
    return splat(strand->data ? number_load(strand->type, strand->data, strand->first) : absent);
}

INLINE void map_vectors(const struct sink *sink, const struct mapping *m, int vectors, int64_t at, int64_t count, vec w,
                        vec bias) {
    vec value[ABREAST];
#define EACH UNROLLED for (int v = 0; v < vectors; v++) value[v] =
    if (m->repeat > 1) {
        EACH repeated_at(m, at + v * LANES, count) - m->curve.centre;
    } else {
        EACH strand_at(&m->x, at + v * LANES, count) - m->curve.centre;
    }
    if (m->curve.rate > 0) {
        EACH decay(value[v] * m->curve.rate);
    }
    EACH value[v] * m->curve.factor *(m->w.step ? strand_at(&m->w, at + v * LANES, count) : w) +
        (m->bias.step ? strand_at(&m->bias, at + v * LANES, count) : bias);
#undef EACH
    pour(sink, vectors, value, m->first + at, LANES, count);
}

static __attribute__((noinline)) void map_end(const struct sink *sink, const struct mapping *m, int64_t at, vec w,
                                              vec bias) {
    for (; at < m->count; at += LANES) map_vectors(sink, m, 1, at, min64(LANES, m->count - at), w, bias);
}

INTERLEAVED void KERNEL(map)(const struct sink *given_sink, const struct mapping *given) {
    const struct sink sink = *given_sink; /* copies, which no store to y can change */
    const struct mapping m = *given;
    const vec w = constant_of(&m.w, 1), bias = constant_of(&m.bias, -0.0F); /* adding +0 would lose the sign of -0 */
    int64_t at = 0;
    for (; at + ABREAST * LANES <= m.count; at += ABREAST * LANES) map_vectors(&sink, &m, ABREAST, at, LANES, w, bias);
    if (at < m.count) map_end(given_sink, given, at, w, bias);
}
