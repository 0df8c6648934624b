#include "ggml_lowerings.h"

typedef struct ggml_tensor tensor;

/* A 1-D convolution is a 2-D one of height 1. */
struct axis {
    int in, kernel, stride, pad, dilation;
};

static struct axis axis_of(const struct lathe_problem *p, int a) {
    if (a < 0) return (struct axis){.in = 1, .kernel = 1, .stride = 1, .dilation = 1};
    return (struct axis){(int)p->in[a], (int)p->kernel[a], (int)p->stride[a], (int)p->pad[a], (int)p->dilation[a]};
}

static struct axis width_of(const struct lathe_problem *p) { return axis_of(p, p->rank - 1); }
static struct axis height_of(const struct lathe_problem *p) { return axis_of(p, p->rank - 2); }
static struct axis depth_of(const struct lathe_problem *p) { return axis_of(p, p->rank - 3); }

const char *unimplemented_key(const struct lathe_problem *p) {
    for (int a = 0; a < p->rank; a++) {
        if (p->pad_end[a] != LATHE_SAME_AS_PAD && p->pad_end[a] != p->pad[a]) return "pad_end";
        if (p->output_pad[a]) return "output_pad";
    }
    if (p->pad_mode != LATHE_PAD_ZEROS) return "pad_mode";
    if (p->layout != LATHE_PLANAR) return "layout";
    if (p->op == LATHE_MATMUL && p->batch > 1) return "batch";
    if (!p->packed) return "packed";
    if (p->residual) return "residual";
    if (p->activation != LATHE_NO_ACTIVATION) return "act";
    if (p->x_type != LATHE_F32) return "x";
    if (p->y_type != LATHE_F32) return "y";
    if (p->w_type == LATHE_INT4 || p->w_type == LATHE_BF16) return "w";
    return p->precision == LATHE_FAST ? NULL : "precision";
}

static tensor *with_bias(struct contexts in, const struct lathe_problem *p, tensor *y, int channel_axis) {
    if (!p->bias) return y;
    int64_t sizes[GGML_MAX_DIMS] = {1, 1, 1, 1};
    sizes[channel_axis] = y->ne[channel_axis];
    return ggml_add_inplace(in.others, y, ggml_new_tensor(in.others, GGML_TYPE_F32, GGML_MAX_DIMS, sizes));
}

/* ---- Convolution ---- */

typedef tensor *convolve_2d(struct ggml_context *context, tensor *w, tensor *x, int stride_w, int stride_h, int pad_w,
                            int pad_h, int dilation_w, int dilation_h);

static tensor *convolve(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type, convolve_2d *how) {
    const struct axis w = width_of(p), h = height_of(p);
    tensor *filters =
        ggml_new_tensor_4d(in.weights, w_type, w.kernel, h.kernel, p->in_channels / p->groups, p->out_channels);
    tensor *x = ggml_new_tensor_4d(in.others, GGML_TYPE_F32, w.in, h.in, p->in_channels, p->batch);
    return how(in.others, filters, x, w.stride, h.stride, w.pad, h.pad, w.dilation, h.dilation);
}

static bool is_plain_depthwise(const struct lathe_problem *p) {
    return p->groups == p->in_channels && p->groups == p->out_channels;
}

static tensor *conv_direct(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    if (p->rank > 2 || (p->groups > 1 && !is_plain_depthwise(p))) return NULL;
    return with_bias(in, p, convolve(in, p, w_type, p->groups > 1 ? ggml_conv_2d_dw_direct : ggml_conv_2d_direct), 2);
}

static tensor *conv_im2col(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    if (p->rank > 2 || (p->groups > 1 && (!is_plain_depthwise(p) || w_type != GGML_TYPE_F16))) return NULL;
    tensor *y = convolve(in, p, w_type, p->groups > 1 ? ggml_conv_2d_dw : ggml_conv_2d);
    if (p->groups == 1 && p->batch == 1) { /* ggml ends by swapping batch and channels: one image needs no such copy */
        tensor *product = y->src[0]->src[0];
        y = ggml_reshape_4d(in.others, product, product->ne[0], product->ne[1], product->ne[3], 1);
    }
    return with_bias(in, p, y, 2);
}

/* ggml has four axes, so a volume's batch and channels share the last. */
static tensor *convolve_volume(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type, bool direct) {
    if (p->rank != 3 || p->groups > 1) return NULL;
    const struct axis w = width_of(p), h = height_of(p), d = depth_of(p);
    const int channels = (int)p->in_channels;
    tensor *filters = ggml_new_tensor_4d(in.weights, w_type, w.kernel, h.kernel, d.kernel, channels * p->out_channels);
    tensor *x = ggml_new_tensor_4d(in.others, GGML_TYPE_F32, w.in, h.in, d.in, channels * p->batch);
    tensor *y =
        direct ? ggml_conv_3d_direct(in.others, filters, x, w.stride, h.stride, d.stride, w.pad, h.pad, d.pad,
                                     w.dilation, h.dilation, d.dilation, channels, (int)p->batch, (int)p->out_channels)
               : ggml_conv_3d(in.others, filters, x, channels, w.stride, h.stride, d.stride, w.pad, h.pad, d.pad,
                              w.dilation, h.dilation, d.dilation);
    return with_bias(in, p, ggml_reshape_3d(in.others, y, y->ne[0] * y->ne[1] * y->ne[2], p->out_channels, p->batch),
                     1);
}

static tensor *volume_direct(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    return convolve_volume(in, p, w_type, true);
}

static tensor *volume_im2col(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    return convolve_volume(in, p, w_type, false);
}

/* ---- Transposed convolution ---- */

typedef tensor *upsample_1d(struct ggml_context *context, const struct lathe_problem *p, tensor *w, tensor *x);

/* ggml takes one signal at a time. */
static tensor *upsample_batch(struct contexts in, const struct lathe_problem *p, tensor *w, upsample_1d *how) {
    if (p->rank != 1 || p->dilation[0] != 1 || p->groups != 1) return NULL;
    tensor *x = ggml_new_tensor_2d(in.others, GGML_TYPE_F32, p->in[0], p->in_channels), *y = how(in.others, p, w, x);
    for (int64_t item = 1; item < p->batch; item++)
        y = ggml_concat(in.others, y, how(in.others, p, w, ggml_dup_tensor(in.others, x)), 2);
    return with_bias(in, p, y, 1);
}

/* The padding is left on: cropping it is a view, which costs nothing. */
static tensor *upsample_directly(struct ggml_context *context, const struct lathe_problem *p, tensor *w, tensor *x) {
    return ggml_conv_transpose_1d(context, w, x, (int)p->stride[0], 0, 1);
}

static tensor *upsample_by_matmul(struct ggml_context *context, const struct lathe_problem *p, tensor *w, tensor *x) {
    tensor *columns = ggml_mul_mat(context, w, ggml_cont(context, ggml_transpose(context, x)));
    return ggml_col2im_1d(context, columns, (int)p->stride[0], (int)p->out_channels, (int)p->pad[0]);
}

static tensor *transposed_direct(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    tensor *w = ggml_new_tensor_3d(in.weights, w_type, p->kernel[0], p->out_channels, p->in_channels);
    return upsample_batch(in, p, w, upsample_directly);
}

/* The weights are laid out for the matmul ahead of time, as an engine would do when it loads them. */
static tensor *transposed_col2im(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    tensor *w = ggml_new_tensor_2d(in.weights, w_type, p->in_channels, p->kernel[0] * p->out_channels);
    return upsample_batch(in, p, w, upsample_by_matmul);
}

/* As for a signal, the padding is left on. */
static tensor *transposed_image(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    const struct axis w = width_of(p), h = height_of(p);
    if (p->rank != 2 || p->groups != 1 || w.stride != h.stride || w.dilation * h.dilation != 1) return NULL;
    tensor *filters = ggml_new_tensor_4d(in.weights, w_type, w.kernel, h.kernel, p->out_channels, p->in_channels);
    tensor *x = ggml_new_tensor_4d(in.others, GGML_TYPE_F32, w.in, h.in, p->in_channels, p->batch);
    return with_bias(in, p, ggml_conv_transpose_2d_p0(in.others, filters, x, w.stride), 2);
}

/* ---- Matmul ---- */

tensor *build_product(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type, tensor *x) {
    return with_bias(in, p, ggml_mul_mat(in.others, ggml_new_tensor_2d(in.weights, w_type, p->k, p->m), x), 0);
}

static tensor *matmul_default(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    return build_product(in, p, w_type, ggml_new_tensor_2d(in.others, GGML_TYPE_F32, p->k, p->n));
}

static tensor *matmul_f32_sums(struct contexts in, const struct lathe_problem *p, enum ggml_type w_type) {
    if (p->n == 1) return NULL; /* it would be the same kernel again */
    tensor *y = matmul_default(in, p, w_type);
    ggml_mul_mat_set_prec(p->bias ? y->src[0] : y, GGML_PREC_F32);
    return y;
}

const struct lowering lowerings[] = {
    {"direct", LATHE_CONV, conv_direct},
    {"im2col", LATHE_CONV, conv_im2col},
    {"direct", LATHE_CONV, volume_direct},
    {"im2col", LATHE_CONV, volume_im2col},
    {"direct", LATHE_CONV_TRANSPOSE, transposed_direct},
    {"direct", LATHE_CONV_TRANSPOSE, transposed_image},
    {"col2im", LATHE_CONV_TRANSPOSE, transposed_col2im},
    {"default", LATHE_MATMUL, matmul_default},
    {"f32_sums", LATHE_MATMUL, matmul_f32_sums},
    {NULL},
};
