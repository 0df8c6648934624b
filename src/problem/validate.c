#include "base/arith.h"
#include "base/number.h"
#include "base/quant.h"
#include "base/status.h"
#include "problem/keys.h"
#include "problem/problem.h"

#include <inttypes.h>
#include <math.h>

#define BAD(...) FAIL(LATHE_BAD_ARGUMENT, __VA_ARGS__)
#define AXES_OF(problem, field) lt_axes_text((problem)->field, (problem)->rank, false).text

static lathe_status copy_sizes(const struct key *key, const int64_t *given, int count, int64_t *copy) {
    for (int a = 0; a < count; a++) {
        if (given[a] < key->least)
            return BAD("%s=%s: must be at least %d", key->name, lt_axes_text(given, count, true).text, key->least);
        if (given[a] > MAX_SIZE)
            return BAD("%s=%s: must be at most %" PRId64, key->name, lt_axes_text(given, count, true).text, MAX_SIZE);
        copy[a] = given[a];
    }
    return lt_ok();
}

static lathe_status copy_key(const struct key *key, const struct lathe_problem *given, struct lathe_problem *copy) {
    const void *from = key_value(key, given);
    void *to = key_field(key, copy);
    switch (key->kind) {
    case KEY_SIZE: return copy_sizes(key, from, 1, to);
    case KEY_AXES: return copy_sizes(key, from, given->rank, to);
    case KEY_FLAG: *(bool *)to = *(const bool *)from; break;
    case KEY_REAL:
        if (!isfinite(*(const float *)from)) return BAD("%s=%g: must be finite", key->name, *(const float *)from);
        *(float *)to = *(const float *)from;
        break;
    case KEY_WORD: {
        const unsigned value = *(const unsigned *)from;
        unsigned count = 0;
        while (key->words[count]) count++;
        if (value >= count) return BAD("%s=%d: %s has no such value", key->name, (int)value, lt_op_names[given->op]);
        *(unsigned *)to = value;
    }
    }
    return lt_ok();
}

static lathe_status check_padding(const struct lathe_problem *p, int a) {
    if (p->pad_mode == LATHE_PAD_ZEROS || p->pad_mode == LATHE_PAD_REPLICATE) return lt_ok();
    const int64_t most = p->in[a] - (p->pad_mode == LATHE_PAD_REFLECT);
    if (p->pad[a] <= most && p->pad_end[a] <= most) return lt_ok();
    const bool at_start = p->pad[a] > most;
    return BAD("%s=%s: pad_mode=%s can add at most %" PRId64 " to an axis of in=%s", at_start ? "pad" : "pad_end",
               lt_axes_text(at_start ? p->pad : p->pad_end, p->rank, true).text, lt_pad_mode_names[p->pad_mode], most,
               AXES_OF(p, in));
}

static lathe_status check_axis(const struct lathe_problem *p, int a) {
    const int64_t span = p->dilation[a] * (p->kernel[a] - 1) + 1, padded = p->in[a] + p->pad[a] + p->pad_end[a];
    if (p->op == LATHE_CONV) {
        if (span > padded)
            return BAD("kernel=%s with dilation=%s spans %" PRId64 ", but in=%s is only %" PRId64 " when padded",
                       AXES_OF(p, kernel), AXES_OF(p, dilation), span, AXES_OF(p, in), padded);
        if (padded > MAX_SIZE)
            return BAD("in=%s with pad=%s: the padded input is longer than %" PRId64, AXES_OF(p, in), AXES_OF(p, pad),
                       MAX_SIZE);
        return check_padding(p, a);
    }
    if (p->output_pad[a] >= max64(p->stride[a], p->dilation[a]))
        return BAD("output_pad=%s: must be less than stride=%s or dilation=%s", AXES_OF(p, output_pad),
                   AXES_OF(p, stride), AXES_OF(p, dilation));
    if (span > MAX_SIZE || p->in[a] * p->stride[a] + span + p->output_pad[a] > MAX_SIZE)
        return BAD("in=%s with stride=%s and kernel=%s: the output is longer than %" PRId64, AXES_OF(p, in),
                   AXES_OF(p, stride), AXES_OF(p, kernel), MAX_SIZE);
    if (lt_problem_out_size(p, a) < 1)
        return BAD("pad=%s with pad_end=%s: nothing is left of the output", AXES_OF(p, pad), AXES_OF(p, pad_end));
    return lt_ok();
}

static lathe_status check_conv(const struct lathe_problem *p) {
    if (p->out_channels % p->groups)
        return BAD("groups=%" PRId64 " does not divide k=%" PRId64, p->groups, p->out_channels);
    if (p->op == LATHE_CONV_TRANSPOSE && p->pad_mode != LATHE_PAD_ZEROS)
        return BAD("pad_mode=%s: conv_transpose pads with zeros only", lt_pad_mode_names[p->pad_mode]);
    int64_t x = p->batch * p->in_channels, y = p->batch * p->out_channels;
    int64_t w = p->in_channels / p->groups * p->out_channels;
    for (int a = 0; a < p->rank; a++) {
        TRY(check_axis(p, a));
        x = saturating_mul(x, p->in[a]);
        y = saturating_mul(y, lt_problem_out_size(p, a));
        w = saturating_mul(w, p->kernel[a]);
    }
    if (max64(x, y) > MAX_ELEMENTS)
        return BAD("n=%" PRId64 " c=%" PRId64 " k=%" PRId64 " in=%s: %s has more than 2^40 elements", p->batch,
                   p->in_channels, p->out_channels, AXES_OF(p, in), x > MAX_ELEMENTS ? "x" : "y");
    if (w > MAX_ELEMENTS)
        return BAD("c=%" PRId64 " k=%" PRId64 " kernel=%s: w has more than 2^40 elements", p->in_channels,
                   p->out_channels, AXES_OF(p, kernel));
    return lt_ok();
}

static lathe_status check_matmul(const struct lathe_problem *p) {
    if (saturating_mul(p->batch, max64(p->m * p->k, p->n * max64(p->m, p->k))) > MAX_ELEMENTS)
        return BAD("m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64 ": a tensor has more than 2^40 elements",
                   p->m, p->n, p->k, p->batch);
    if (!type_is_quantised(p->w_type)) return lt_ok();
    const int64_t unit = lt_quant_format(p->w_type)->values;
    if (p->k % unit)
        return BAD("k=%" PRId64 ": w=%s needs a multiple of %" PRId64, p->k, lt_type_names[p->w_type], unit);
    if (p->nibbles == LATHE_NIBBLES_ALONG_M && p->m % 8)
        return BAD("m=%" PRId64 ": nibbles=m needs a multiple of 8", p->m);
    return lt_ok();
}

static lathe_status check_map(const struct lathe_problem *p) {
    if (p->epsilon < 0) return BAD("eps=%g: must not be negative", p->epsilon);
    if (p->op == LATHE_SOFTMAX && p->scale <= 0) return BAD("scale=%g: must be positive for softmax", p->scale);
    int64_t y = p->batch * p->in_channels;
    for (int a = 0; a < p->rank; a++) {
        if (lt_problem_out_size(p, a) > MAX_SIZE)
            return BAD("in=%s with factor=%s: the output is longer than %" PRId64, AXES_OF(p, in), AXES_OF(p, stride),
                       MAX_SIZE);
        y = saturating_mul(y, lt_problem_out_size(p, a));
    }
    if (y > MAX_ELEMENTS || lt_problem_map_reach(p) > MAX_ELEMENTS)
        return BAD("n=%" PRId64 " c=%" PRId64 " in=%s: %s has more than 2^40 elements", p->batch, p->in_channels,
                   AXES_OF(p, in), y > MAX_ELEMENTS ? "y" : "x");
    return lt_ok();
}

lathe_status lt_problem_canonical(const struct lathe_problem *given, struct lathe_problem *canonical) {
    if ((unsigned)given->op > LATHE_SOFTMAX) return BAD("op=%d: there is no such operation", (int)given->op);
    for (size_t i = 0; i < COUNT_OF(given->reserved); i++)
        if (given->reserved[i]) return BAD("reserved[%zu] is not zero: start from lathe_problem_defaults", i);
    const bool is_matmul = given->op == LATHE_MATMUL;
    if (!is_matmul && (given->rank < 1 || given->rank > LATHE_MAX_RANK))
        return BAD("rank=%d: in must have one to three axes", given->rank);
    for (int a = 0; given->op == LATHE_CONV && a < given->rank; a++)
        if (given->output_pad[a]) return BAD("output_pad=%s: only conv_transpose has it", AXES_OF(given, output_pad));

    struct lathe_problem source = *given, copy = lathe_problem_defaults(given->op);
    for (int a = 0; a < LATHE_MAX_RANK; a++)
        if (source.pad_end[a] == LATHE_SAME_AS_PAD) source.pad_end[a] = source.pad[a];
    if (source.activation != LATHE_LEAKY_RELU) source.slope = copy.slope;
    if (source.w_type != LATHE_INT4) source.nibbles = copy.nibbles;
    if (op_is_map(source.op) && source.gain == LATHE_NO_GAIN) source.w_type = copy.w_type;
    copy.rank = is_matmul ? 0 : given->rank;
    for (const struct key *key = lt_keys; key->name; key++)
        if (key_applies(key, given->op)) TRY(copy_key(key, &source, &copy));
    if (is_matmul) copy.layout = LATHE_PLANAR;
    if (copy.in_channels % copy.groups)
        return BAD("groups=%" PRId64 " does not divide c=%" PRId64, copy.groups, copy.in_channels);
    TRY(is_matmul ? check_matmul(&copy) : op_is_map(copy.op) ? check_map(&copy) : check_conv(&copy));
    *canonical = copy;
    return lt_ok();
}
