#include "claim.h"

#include "chain.h"

/* Enough to reach across the attention between two convolutions. */
enum { FURTHEST = 16, MOST_VISITS = 96 };

bool gpu_claims(const struct tensor *node) {
    return kind_of(node) <= KIND_TRANSPOSE || !elements_of(node) || program_takes(node);
}

/* Searches depth first, so that branches do not use up the search before it gets anywhere. */
static bool follows_convolution(const struct tensor *node) {
    struct ancestor {
        const struct tensor *tensor;
        int distance;
    } stack[FURTHEST + 2] = {{node}};
    for (int height = 1, visits = 0; height && visits < MOST_VISITS; visits++) {
        struct ancestor at = stack[--height];
        while (is_view(at.tensor)) at.tensor = at.tensor->source[0];
        if (is_part_of_convolution(at.tensor)) return true;
        for (int s = 1; s >= 0 && at.distance < FURTHEST; s--)
            if (at.tensor->source[s]) stack[height++] = (struct ancestor){at.tensor->source[s], at.distance + 1};
    }
    return false;
}

/* The scheduler sends a long prompt's products to a GPU only if they were the stock back end's. */
static bool has_gpu(void) {
    return host.backend_dev_by_type(DEVICE_GPU) || host.backend_dev_by_type(DEVICE_INTEGRATED_GPU);
}

/* As a first convolution's input or weights are brought into its order. */
static bool reorders_a_leaf(const struct tensor *node) {
    return kind_of(node) == KIND_CONT && kind_of(owner_of(node->source[0])) == KIND_NONE;
}

bool cpu_claims(const struct tensor *node) {
    const enum kind kind = kind_of(node);
    if (kind <= KIND_TRANSPOSE) return true;
    if (kind == KIND_OTHER) return false;
    if (!host.cpu->supports(host.cpu, node)) return is_direct_convolution(node) && program_takes(node);
    /* What comes before a convolution, and is folded into it. */
    if (kind == KIND_PAD || kind == KIND_UPSCALE || reorders_a_leaf(node)) return true;
    if (kind == KIND_MUL_MAT && reorders_a_leaf(node->source[1])) return true;   /* COL2IM_1D may follow */
    if (elements_of(node) == node->size[0]) return is_part_of_convolution(node); /* a token, most likely */
    return follows_convolution(node) || (kind == KIND_MUL_MAT && is_large_product(node) && !has_gpu());
}
