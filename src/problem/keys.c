#include "problem/keys.h"

#include "problem/problem.h"

#include <inttypes.h>
#include <stdio.h>

const char *const lt_op_names[] = {"conv",    "conv_transpose", "matmul",  "elementwise", "copy",
                                   "upscale", "group_norm",     "softmax", NULL};
const char *const lt_type_names[] = {"f32", "f16", "bf16", "q4_0", "q5_0", "q8_0", "q4_K", "q6_K", "int4", NULL};
const char *const lt_pad_mode_names[] = {"zeros", "reflect", "replicate", "circular", NULL};
static const char *const dense_types[] = {"f32", "f16", "bf16", NULL};
static const char *const nibble_axes[] = {"k", "m", NULL};
static const char *const layouts[] = {"planar", "channels_last", NULL};
static const char *const activations[] = {"none", "relu", "leaky_relu", "silu", "gelu", "tanh", NULL};
static const char *const precisions[] = {"fast", "exact", NULL};
static const char *const gains[] = {"none", "channel", "element", NULL};

enum {
    TRANSPOSED = 1 << LATHE_CONV_TRANSPOSE,
    CONVS = 1 << LATHE_CONV | TRANSPOSED,
    MATMUL = 1 << LATHE_MATMUL,
    PRODUCTS = CONVS | MATMUL,
    ELEMENTWISE = 1 << LATHE_ELEMENTWISE,
    COPY = 1 << LATHE_COPY,
    UPSCALE = 1 << LATHE_UPSCALE,
    GROUP_NORM = 1 << LATHE_GROUP_NORM,
    SOFTMAX = 1 << LATHE_SOFTMAX,
    MAPS = ELEMENTWISE | COPY | UPSCALE | GROUP_NORM | SOFTMAX,
    ALL = PRODUCTS | MAPS,
};

#define AT(field) offsetof(struct lathe_problem, field)

const struct key lt_keys[] = {
    {"n", CONVS | (MAPS & ~COPY), KEY_SIZE, AT(batch), .least = 1},
    {"c", CONVS, KEY_SIZE, AT(in_channels), .least = 1, .required = true},
    {"c", MAPS, KEY_SIZE, AT(in_channels), .least = 1},
    {"k", CONVS, KEY_SIZE, AT(out_channels), .least = 1, .required = true},
    {"groups", CONVS | GROUP_NORM, KEY_SIZE, AT(groups), .least = 1},
    {"in", CONVS | MAPS, KEY_AXES, AT(in), .least = 1, .required = true},
    {"kernel", CONVS, KEY_AXES, AT(kernel), .least = 1, .required = true},
    {"stride", CONVS, KEY_AXES, AT(stride), .least = 1},
    {"pad", CONVS, KEY_AXES, AT(pad), .least = 0},
    {"pad_end", CONVS, KEY_AXES, AT(pad_end), .least = 0},
    {"dilation", CONVS, KEY_AXES, AT(dilation), .least = 1},
    {"output_pad", TRANSPOSED, KEY_AXES, AT(output_pad), .least = 0},
    {"pad_mode", CONVS, KEY_WORD, AT(pad_mode), .words = lt_pad_mode_names},
    {"m", MATMUL, KEY_SIZE, AT(m), .least = 1, .required = true},
    {"n", MATMUL, KEY_SIZE, AT(n), .least = 1, .required = true},
    {"k", MATMUL, KEY_SIZE, AT(k), .least = 1, .required = true},
    {"batch", MATMUL, KEY_SIZE, AT(batch), .least = 1},
    {"packed", MATMUL, KEY_FLAG, AT(packed)},
    {"c_step", COPY, KEY_SIZE, AT(channel_step), .least = 0},
    {"step", COPY, KEY_AXES, AT(step), .least = 0, .required = true},
    {"factor", UPSCALE, KEY_AXES, AT(stride), .least = 1, .required = true},
    {"eps", GROUP_NORM, KEY_REAL, AT(epsilon)},
    {"scale", ELEMENTWISE | SOFTMAX, KEY_REAL, AT(scale)},
    {"gain", MAPS, KEY_WORD, AT(gain), .words = gains},
    {"bias", ALL, KEY_FLAG, AT(bias)},
    {"act", ALL, KEY_WORD, AT(activation), .words = activations},
    {"slope", ALL, KEY_REAL, AT(slope)},
    {"residual", ALL & ~(GROUP_NORM | SOFTMAX), KEY_FLAG, AT(residual)},
    {"x", ALL, KEY_WORD, AT(x_type), .words = dense_types},
    {"w", CONVS | MAPS, KEY_WORD, AT(w_type), .words = dense_types},
    {"w", MATMUL, KEY_WORD, AT(w_type), .words = lt_type_names},
    {"nibbles", MATMUL, KEY_WORD, AT(nibbles), .words = nibble_axes},
    {"y", ALL, KEY_WORD, AT(y_type), .words = dense_types},
    {"layout", PRODUCTS, KEY_WORD, AT(layout), .words = layouts},
    {"precision", ALL, KEY_WORD, AT(precision), .words = precisions},
    {NULL},
};

struct lathe_problem lathe_problem_defaults(enum lathe_op op) {
    struct lathe_problem problem = {.op = op, .batch = 1, .groups = 1, .packed = true, .slope = 0.01F};
    for (int a = 0; a < LATHE_MAX_RANK; a++) {
        problem.stride[a] = problem.dilation[a] = 1;
        problem.pad_end[a] = LATHE_SAME_AS_PAD;
    }
    if (op_is_map(op)) {
        problem.packed = false;
        problem.in_channels = 1;
        problem.scale = 1;
        problem.epsilon = 1e-5F;
    }
    return problem;
}

struct value_text lt_axes_text(const int64_t *values, int rank, bool may_shorten) {
    bool all_equal = true;
    for (int a = 1; a < rank; a++) all_equal &= values[a] == values[0];
    if (may_shorten && all_equal) rank = 1;
    struct value_text out = {""};
    for (int a = 0, length = 0; a < rank; a++)
        length += snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, a ? "x" : "", values[a]);
    return out;
}
