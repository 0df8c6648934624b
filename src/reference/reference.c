#include "reference/reference.h"

#include "base/arith.h"
#include "base/number.h"
#include "base/quant.h"
#include "problem/problem.h"

#include <math.h>

struct reference lt_reference(const struct lathe_problem *p) {
    const bool is_matmul = p->op == LATHE_MATMUL;
    struct reference r = {.problem = *p, .pixels = 1, .positions = 1, .taps = 1};
    r.items = is_matmul ? p->batch * p->n : p->batch;
    r.channels = is_matmul ? p->k : p->in_channels;
    r.filters = is_matmul ? p->m : op_is_map(p->op) ? p->in_channels : p->out_channels;
    r.channels_last = is_matmul || p->layout == LATHE_CHANNELS_LAST;
    for (int axis = 0; axis < 3; axis++) {
        const int a = axis - (3 - p->rank);
        r.pixels *= r.in[axis] = a < 0 ? 1 : p->in[a];
        r.positions *= r.out[axis] = a < 0 ? 1 : lt_problem_out_size(p, a);
        r.taps *= r.kernel[axis] = a < 0 || op_is_map(p->op) ? 1 : p->kernel[a];
        r.stride[axis] = a < 0 ? 1 : p->stride[a];
        r.dilation[axis] = a < 0 ? 1 : p->dilation[a];
        r.pad[axis] = a < 0 ? 0 : p->pad[a];
    }
    return r;
}

int64_t lt_reference_x_index(const struct reference *r, int64_t item, int64_t channel, int64_t pixel) {
    return r->channels_last ? (item * r->pixels + pixel) * r->channels + channel
                            : (item * r->channels + channel) * r->pixels + pixel;
}

int64_t lt_reference_y_index(const struct reference *r, const struct spot *spot) {
    const int64_t position = (spot->at[0] * r->out[1] + spot->at[1]) * r->out[2] + spot->at[2];
    return r->channels_last ? (spot->item * r->positions + position) * r->filters + spot->filter
                            : (spot->item * r->filters + spot->filter) * r->positions + position;
}

struct spot lt_reference_spot(const struct reference *r, int64_t y_index) {
    const int64_t position = (r->channels_last ? y_index / r->filters : y_index) % r->positions;
    return (struct spot){
        .item = y_index / (r->filters * r->positions),
        .filter = (r->channels_last ? y_index : y_index / r->positions) % r->filters,
        .at = {position / r->out[2] / r->out[1], position / r->out[2] % r->out[1], position % r->out[2]}};
}

int64_t lt_reference_w_index(const struct reference *r, int64_t filter, int64_t channel) {
    const int64_t channels = r->channels / r->problem.groups, filters = r->filters / r->problem.groups;
    if (r->problem.op == LATHE_CONV) return (filter * channels + channel) * r->taps;
    return ((filter / filters * channels + channel) * filters + filter % filters) * r->taps;
}

int64_t lt_reference_filter_of(const struct reference *r, int64_t w_index) {
    const int64_t channels = r->channels / r->problem.groups, filters = r->filters / r->problem.groups;
    const int64_t pair = w_index / r->taps;
    if (r->problem.op != LATHE_CONV_TRANSPOSE) return pair / channels % r->filters;
    return pair / filters / channels * filters + pair % filters;
}

int64_t lt_reference_source(const struct reference *r, int axis, int64_t at, int64_t tap) {
    const int64_t size = r->in[axis];
    if (r->problem.op == LATHE_CONV_TRANSPOSE) {
        const int64_t scaled = at + r->pad[axis] - tap * r->dilation[axis];
        return scaled >= 0 && scaled % r->stride[axis] == 0 && scaled / r->stride[axis] < size
                   ? scaled / r->stride[axis]
                   : -1;
    }
    const int64_t source = at * r->stride[axis] + tap * r->dilation[axis] - r->pad[axis];
    if (source >= 0 && source < size) return source;
    switch (r->problem.pad_mode) {
    case LATHE_PAD_REFLECT: return source < 0 ? -source : size - 2 - (source - size);
    case LATHE_PAD_REPLICATE: return clamp64(source, 0, size - 1);
    case LATHE_PAD_CIRCULAR: return (source + size) % size;
    default: return -1;
    }
}

int64_t lt_reference_w_block(const struct reference *r, const void *w, int64_t row, int64_t block, float values[32]) {
    const int64_t count = min64(QUANT_BLOCK, r->channels - block * QUANT_BLOCK);
    if (type_is_quantised(r->problem.w_type)) {
        const struct quant_matrix matrix = quant_matrix_of(&r->problem, w);
        lt_quant_values(&matrix, row, block, values);
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] = number_load(r->problem.w_type, w, row * r->channels + block * QUANT_BLOCK + i);
    }
    return count;
}

static void add_term(struct sum *sum, double term) {
    sum->value += term;
    sum->magnitude += fabs(term);
    sum->squares += term * term;
}

/* One tap of all the channels of a group. */
struct column {
    int64_t channels, w_first, w_step, x_first, x_step;
    bool in_padding;
};

static inline void add_column(enum lathe_type w_type, enum lathe_type x_type, const struct inputs *inputs,
                              struct column at, struct sum *sum) {
    for (int64_t c = 0; c < at.channels; c++) {
        const double w = number_load(w_type, inputs->w, at.w_first + c * at.w_step);
        sum->weights += fabs(w);
        if (!at.in_padding) add_term(sum, w * number_load(x_type, inputs->x, at.x_first + c * at.x_step));
    }
    sum->terms += at.in_padding ? 0 : at.channels;
}

static struct sum conv_sum(const struct reference *r, const struct inputs *inputs, const struct spot *spot) {
    const struct lathe_problem *p = &r->problem;
    const int64_t channels = r->channels / p->groups, group = spot->filter / (r->filters / p->groups);
    struct column at = {channels, lt_reference_w_index(r, spot->filter, 0), .x_step = lt_reference_x_index(r, 0, 1, 0)};
    at.w_step = lt_reference_w_index(r, spot->filter, 1) - at.w_first;
    struct sum sum = {0};
    for (int64_t tz = 0; tz < r->kernel[0]; tz++) {
        const int64_t z = lt_reference_source(r, 0, spot->at[0], tz);
        for (int64_t ty = 0; ty < r->kernel[1]; ty++) {
            const int64_t y = lt_reference_source(r, 1, spot->at[1], ty);
            for (int64_t tx = 0; tx < r->kernel[2]; tx++, at.w_first++) {
                const int64_t x = lt_reference_source(r, 2, spot->at[2], tx);
                at.in_padding = z < 0 || y < 0 || x < 0;
                at.x_first = lt_reference_x_index(r, spot->item, group * channels, (z * r->in[1] + y) * r->in[2] + x);
                /* A first call waits for this, so the usual types get a loop of their own. */
                if (p->w_type == LATHE_F32 && p->x_type == LATHE_F32)
                    add_column(LATHE_F32, LATHE_F32, inputs, at, &sum);
                else
                    add_column(p->w_type, p->x_type, inputs, at, &sum);
            }
        }
    }
    return sum;
}

static struct sum matmul_sum(const struct reference *r, const struct inputs *inputs, const struct spot *spot) {
    struct sum sum = {.terms = r->channels};
    const int64_t row = spot->item / r->problem.n * r->filters + spot->filter;
    for (int64_t block = 0; block * QUANT_BLOCK < r->channels; block++) {
        float w[QUANT_BLOCK];
        const int64_t count = lt_reference_w_block(r, inputs->w, row, block, w);
        double largest_x = 0, weights = 0;
        for (int64_t i = 0; i < count; i++) {
            const double x =
                number_load(r->problem.x_type, inputs->x, spot->item * r->channels + block * QUANT_BLOCK + i);
            add_term(&sum, w[i] * x);
            if (fabs(x) > largest_x) largest_x = fabs(x);
            weights += fabsf(w[i]);
        }
        sum.weights += weights;
        sum.block_slack += largest_x / 254 * weights;
    }
    return sum;
}

struct sum lt_reference_sum(const struct reference *r, const struct inputs *inputs, const struct spot *spot) {
    struct sum sum = r->problem.op == LATHE_MATMUL ? matmul_sum(r, inputs, spot)
                     : op_is_map(r->problem.op)    ? lt_reference_map(r, inputs, spot)
                                                   : conv_sum(r, inputs, spot);
    if (r->problem.bias) add_term(&sum, inputs->bias[spot->filter]);
    if (r->problem.residual)
        add_term(&sum, number_load(r->problem.y_type, inputs->residual, lt_reference_y_index(r, spot)));
    return sum;
}

double lt_reference_activate(const struct lathe_problem *problem, double sum) {
    switch (problem->activation) {
    case LATHE_RELU: return sum < 0 ? 0 : sum;
    case LATHE_LEAKY_RELU: return sum < 0 ? sum * problem->slope : sum;
    case LATHE_SILU: return sum / (1 + exp(-sum));
    case LATHE_GELU: return sum * erfc(-sum * M_SQRT1_2) / 2;
    case LATHE_TANH: return tanh(sum);
    default: return sum;
    }
}
