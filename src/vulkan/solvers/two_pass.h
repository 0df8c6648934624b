/* Products in two passes: columns.comp converts x into scratch, and a second kernel multiplies. With packed=0 it
 * converts w too. What does not fit in the scratch limit is done in chunks of positions and of rows. */
#ifndef LATHE_VULKAN_SOLVERS_TWO_PASS_H
#define LATHE_VULKAN_SOLVERS_TWO_PASS_H

#include "vulkan/solvers/lane_roles.h"
#include "vulkan/solvers/tiling.h"

/* What the second kernel wants. */
struct product_needs {
    struct fragments fragments;
    int64_t tile_rows, tile_positions, splits;
    bool plain_rows;         /* ordinary f16 matrices, not fragments */
    bool any_shape;          /* m and k are arguments, and nothing that is compiled depends on them */
    struct lane_roles roles; /* for quantised weights: the order of k that they need */
};

struct conversion {
    struct constants constants;
    VkPipeline pipeline;
    int64_t chunk;       /* positions or rows at a time */
    int64_t chunk_bytes; /* of scratch */
    int64_t scale_bytes; /* of those, what comes before the fragments */
};

struct two_pass {
    struct product_needs needs;
    struct conversion x, w;
    int64_t scratch_bytes;
    VkPipeline product;
    struct kernel reduce;
};

/* Works out the conversions and the chunks. False if the product needs one chunk and cannot have it. */
bool lt_vk_two_pass_lay_out(const struct task *task, const struct product_needs *needs, struct two_pass *passes);

/* The same for a product that is built on teams, whose tiling completes the needs. It also fills in the product's
 * constants, and returns the bytes of its shared memory, or 0 if it does not fit. */
int64_t lt_vk_two_pass_tile(const struct task *task, struct product_needs needs, const struct tiling *tiling,
                            struct constants *constants, struct two_pass *passes);

/* Of all the passes, given the work of one workgroup of the product. */
double lt_vk_two_pass_seconds(const struct task *task, const struct two_pass *passes, struct work product);

/* Compiles them all. */
lathe_status lt_vk_two_pass_prepare(const struct task *task, const struct shader *product,
                                    const struct constants *constants, struct two_pass *passes);

/* A solver's `enqueue`, for a plan whose state is a struct two_pass. */
lathe_status lt_vk_two_pass_enqueue(struct lathe_stream *stream, const struct lathe_plan *plan,
                                    const struct operands *operands);

#endif
