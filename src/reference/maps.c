/* The reference for the maps: elementwise, copy, upscale, group_norm and softmax. */
#include "base/number.h"
#include "base/parallel.h"
#include "base/status.h"
#include "problem/problem.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

/* The L of the contract, whatever the length of a span: statistics are owed as much care as a sum of so many terms. */
enum { TERMS_OF_STATISTICS = 64 };

static int64_t span_length(const struct reference *r) {
    return r->problem.op == LATHE_SOFTMAX ? r->pixels : r->channels / r->problem.groups * r->pixels;
}

static struct statistics statistics_of(const struct reference *r, const void *x, int64_t span) {
    const struct lathe_problem *p = &r->problem;
    const int64_t length = span_length(r), first = span * length;
    double sum = 0, magnitudes = 0, largest = -INFINITY, spread = 0;
    for (int64_t i = first; i < first + length; i++) {
        const double value = number_load(p->x_type, x, i);
        sum += value;
        magnitudes += fabs(value);
        largest = value > largest ? value : largest;
    }
    const double centre = p->op == LATHE_SOFTMAX ? largest : sum / (double)length;
    for (int64_t i = first; i < first + length; i++) {
        const double distance = number_load(p->x_type, x, i) - centre;
        spread += p->op == LATHE_SOFTMAX ? exp(distance * p->scale) : distance * distance;
    }
    return (struct statistics){centre, p->op == LATHE_SOFTMAX ? spread : sqrt(spread / (double)length + p->epsilon),
                               magnitudes / (double)length};
}

lathe_status lt_reference_summarise(struct reference *r, const void *x) {
    if (lt_problem_family(&r->problem) != FAMILY_NORM) return lt_ok();
    const int64_t elements = r->items * r->channels * r->pixels, count = elements / span_length(r);
    r->spans = calloc(count, sizeof *r->spans);
    if (!r->spans) return lt_out_of_memory();
#pragma omp parallel for if (worth_threads(elements))
    for (int64_t span = 0; span < count; span++) r->spans[span] = statistics_of(r, x, span);
    return lt_ok();
}

static int64_t source_of(const struct reference *r, const struct spot *spot) {
    const struct lathe_problem *p = &r->problem;
    int64_t pixel = 0, walked = spot->filter * p->channel_step;
    for (int a = 0, axis = 3 - p->rank; a < p->rank; a++, axis++) {
        pixel = pixel * r->in[axis] + spot->at[axis] / r->stride[axis];
        walked += spot->at[axis] * p->step[a];
    }
    return p->op == LATHE_COPY ? walked : lt_reference_x_index(r, spot->item, spot->filter, pixel);
}

/* f(x), with the magnitude that its error is measured against. */
static struct sum function_at(const struct reference *r, const void *x, int64_t index) {
    const struct lathe_problem *p = &r->problem;
    const double value = number_load(p->x_type, x, index);
    if (lt_problem_family(p) != FAMILY_NORM) return (struct sum){value * p->scale, fabs(value * p->scale), .terms = 1};
    const int64_t span = index / span_length(r);
    const struct statistics all = r->spans ? r->spans[span] : statistics_of(r, x, span);
    if (p->op == LATHE_GROUP_NORM)
        return (struct sum){(value - all.centre) / all.divisor, (fabs(value) + all.magnitude) / all.divisor,
                            .terms = TERMS_OF_STATISTICS};
    const double exponent = (value - all.centre) * p->scale, share = exp(exponent) / all.divisor;
    return (struct sum){share, (share > 0 ? share * (1 - exponent) : 0) + 0x1p-100, .terms = TERMS_OF_STATISTICS};
}

struct sum lt_reference_map(const struct reference *r, const struct inputs *inputs, const struct spot *spot) {
    const struct lathe_problem *p = &r->problem;
    struct sum sum = function_at(r, inputs->x, source_of(r, spot));
    if (p->gain != LATHE_NO_GAIN) {
        const int64_t index = p->gain == LATHE_GAIN_PER_CHANNEL ? spot->filter : lt_reference_y_index(r, spot);
        const double w = number_load(p->w_type, inputs->w, index);
        sum.value *= w;
        sum.magnitude *= fabs(w);
    }
    sum.squares = sum.value * sum.value;
    return sum;
}
