#include "base/arith.h"
#include "base/number.h"
#include "base/quant.h"
#include "base/status.h"
#include "problem/problem.h"

int64_t lt_problem_out_size(const struct lathe_problem *p, int axis) {
    if (op_is_map(p->op)) return p->in[axis] * p->stride[axis];
    const int64_t span = p->dilation[axis] * (p->kernel[axis] - 1) + 1, padding = p->pad[axis] + p->pad_end[axis];
    if (p->op == LATHE_CONV) return (p->in[axis] + padding - span) / p->stride[axis] + 1;
    return (p->in[axis] - 1) * p->stride[axis] - padding + span + p->output_pad[axis];
}

int64_t lt_problem_map_reach(const struct lathe_problem *p) {
    int64_t dense = p->batch * p->in_channels, last = min64((p->in_channels - 1) * p->channel_step, MAX_ELEMENTS);
    for (int a = 0; a < p->rank; a++) {
        dense = saturating_mul(dense, p->in[a]);
        last += min64((p->in[a] - 1) * p->step[a], MAX_ELEMENTS);
    }
    return p->op == LATHE_COPY ? last + 1 : dense;
}

int64_t lt_problem_span(const struct lathe_problem *p) {
    return lt_problem_map_reach(p) / p->batch / (p->op == LATHE_SOFTMAX ? p->in_channels : p->groups);
}

enum family lt_problem_family(const struct lathe_problem *p) {
    if (op_is_map(p->op)) return p->op == LATHE_GROUP_NORM || p->op == LATHE_SOFTMAX ? FAMILY_NORM : FAMILY_MAP;
    if (p->op == LATHE_MATMUL) return p->n <= MATVEC_MAX_N ? FAMILY_MATVEC : FAMILY_MATMUL;
    if (p->op == LATHE_CONV_TRANSPOSE) return FAMILY_TRANSPOSED;
    if (p->groups > 1 && p->groups == p->in_channels) return FAMILY_DEPTHWISE;
    for (int a = 0; a < p->rank; a++)
        if (p->kernel[a] > 1) return FAMILY_DENSE;
    return FAMILY_POINTWISE;
}

static const char *family_name(const struct lathe_problem *p) {
    switch (lt_problem_family(p)) {
    case FAMILY_DEPTHWISE: return "depthwise";
    case FAMILY_POINTWISE: return "pointwise";
    case FAMILY_TRANSPOSED: return "transposed";
    case FAMILY_MATMUL: return "matmul";
    case FAMILY_MATVEC: return "matvec";
    case FAMILY_MAP: return "map";
    case FAMILY_NORM: return "norm";
    default: return p->rank == 1 ? "conv1d" : p->rank == 2 ? "conv2d" : "conv3d";
    }
}

static int64_t weight_bytes(enum lathe_type type, int64_t count) {
    if (!type_is_quantised(type)) return count * type_bytes(type);
    return count / lt_quant_format(type)->values * lt_quant_format(type)->bytes;
}

struct lathe_shape lt_problem_shape(const struct lathe_problem *p) {
    struct lathe_shape shape = {.family = family_name(p)};
    int64_t x, w, filters;
    if (p->op == LATHE_MATMUL) {
        if (p->batch > 1) shape.out[shape.rank++] = p->batch;
        shape.out[shape.rank++] = p->n;
        shape.out[shape.rank++] = filters = p->m;
        x = p->batch * p->n * p->k;
        w = p->batch * p->m * p->k;
        shape.flops = 2.0 * (double)w * (double)p->n;
    } else if (op_is_map(p->op)) {
        shape.out[shape.rank++] = p->batch;
        shape.out[shape.rank++] = filters = p->in_channels;
        int64_t y = p->batch * filters;
        for (int a = 0; a < p->rank; a++) y *= shape.out[shape.rank++] = lt_problem_out_size(p, a);
        x = lt_problem_map_reach(p);
        w = p->gain == LATHE_GAIN_PER_ELEMENT ? y : p->gain == LATHE_GAIN_PER_CHANNEL ? filters : 0;
        shape.flops = 2.0 * (double)y;
    } else {
        filters = p->out_channels;
        x = p->batch * p->in_channels;
        w = p->in_channels / p->groups * filters;
        double uses = (double)p->batch;
        shape.out[shape.rank++] = p->batch;
        if (p->layout == LATHE_PLANAR) shape.out[shape.rank++] = filters;
        for (int a = 0; a < p->rank; a++) {
            shape.out[shape.rank++] = lt_problem_out_size(p, a);
            x *= p->in[a];
            w *= p->kernel[a];
            uses *= (double)(p->op == LATHE_CONV ? lt_problem_out_size(p, a) : p->in[a]);
        }
        if (p->layout == LATHE_CHANNELS_LAST) shape.out[shape.rank++] = filters;
        shape.flops = 2.0 * (double)w * uses;
    }
    shape.x_bytes = x * type_bytes(p->x_type);
    shape.w_bytes = weight_bytes(p->w_type, w);
    shape.bias_bytes = p->bias ? filters * sizeof(float) : 0;
    shape.y_bytes = type_bytes(p->y_type);
    for (int a = 0; a < shape.rank; a++) shape.y_bytes *= shape.out[a];
    return shape;
}

lathe_status lathe_problem_shape(const struct lathe_problem *problem, struct lathe_shape *shape) {
    REQUIRE(problem);
    REQUIRE(shape);
    struct lathe_problem canonical;
    TRY(lt_problem_canonical(problem, &canonical));
    *shape = lt_problem_shape(&canonical);
    return lt_ok();
}

bool lt_problem_same_weights(const struct lathe_problem *a, const struct lathe_problem *b) {
    if (a->op != b->op || a->w_type != b->w_type || a->bias != b->bias) return false;
    if (a->op == LATHE_MATMUL) return a->m == b->m && a->k == b->k && a->batch == b->batch && a->nibbles == b->nibbles;
    return a->in_channels == b->in_channels && a->out_channels == b->out_channels && a->groups == b->groups &&
           a->rank == b->rank && !memcmp(a->kernel, b->kernel, sizeof a->kernel) &&
           !memcmp(a->stride, b->stride, sizeof a->stride) && !memcmp(a->dilation, b->dilation, sizeof a->dilation);
}
