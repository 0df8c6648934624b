/* Questions about one of ggml's tensors. */
#ifndef LATHE_GGML_TENSOR_H
#define LATHE_GGML_TENSOR_H

#include "host.h"

#include <string.h>

/* ggml's name for each operation, and how many parameters and sources the plug-in knows it to have. */
/* clang-format off */
#define KINDS(X) \
    X(NONE, PARAMETERS, 0) \
    X(VIEW, PARAMETERS, 1) X(RESHAPE, PARAMETERS, 1) X(PERMUTE, PARAMETERS, 1) X(TRANSPOSE, PARAMETERS, 1) \
    X(CONT, 0, 1) X(DUP, 0, 1) X(CPY, 0, 2) X(CONCAT, 1, 2) X(PAD, 9, 1) X(UPSCALE, 1, 1) \
    X(ADD, 0, 2) X(MUL, 0, 2) X(SCALE, 1, 1) \
    X(RELU, 1, 1) X(LEAKY_RELU, 1, 1) X(SILU, 1, 1) X(GELU_ERF, 1, 1) X(TANH, 1, 1) \
    X(NORM, 1, 1) X(GROUP_NORM, 2, 1) X(SOFT_MAX, 1, 1) X(MUL_MAT, 1, 2) \
    X(IM2COL, 7, 2) X(IM2COL_3D, 10, 2) X(COL2IM_1D, 3, 1) \
    X(CONV_2D, 6, 2) X(CONV_3D, 12, 2) X(CONV_2D_DW, 6, 2) X(CONV_TRANSPOSE_1D, 3, 2) X(CONV_TRANSPOSE_2D, 1, 2)
/* clang-format on */

enum kind {
    KIND_UNSEEN,
#define KIND(name, parameters, sources) KIND_##name,
    KINDS(KIND)
#undef KIND
        KIND_OTHER
};

/* By name, since releases and forks number operations differently. One that sets a parameter or has a source which the
 * plug-in does not know, such as the mask of a softmax, is KIND_OTHER. */
enum kind kind_of(const struct tensor *tensor);

static inline bool is_view(const struct tensor *tensor) {
    const enum kind kind = kind_of(tensor);
    return kind >= KIND_VIEW && kind <= KIND_TRANSPOSE;
}

static inline bool is_part_of_convolution(const struct tensor *node) {
    const enum kind kind = kind_of(node);
    return kind >= KIND_IM2COL && kind < KIND_OTHER;
}

static inline bool is_direct_convolution(const struct tensor *node) {
    const enum kind kind = kind_of(node);
    return kind >= KIND_CONV_2D && kind < KIND_OTHER;
}

/* False for a type that Lathe lacks. */
bool type_of(const struct tensor *tensor, enum lathe_type *type);

static inline bool is_dense(enum lathe_type type) { return type <= LATHE_BF16; }
static inline size_t bytes_in(enum lathe_type dense) { return dense == LATHE_F32 ? 4 : 2; }

static inline int64_t elements_of(const struct tensor *tensor) {
    return tensor->size[0] * tensor->size[1] * tensor->size[2] * tensor->size[3];
}

/* Whether computing the node takes no work. */
static inline bool is_idle(const struct tensor *node) {
    return kind_of(node) <= KIND_TRANSPOSE || !elements_of(node) || !(node->flags & FLAG_COMPUTE);
}

static inline const struct tensor *owner_of(const struct tensor *tensor) {
    return tensor->viewed ? tensor->viewed : tensor;
}

static inline float real_parameter(const struct tensor *tensor, int index) {
    float value;
    memcpy(&value, &tensor->parameter[index], sizeof value);
    return value;
}

#endif
