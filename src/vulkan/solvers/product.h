/* product.comp, after the passes that convert its operands. */
#ifndef LATHE_VULKAN_SOLVERS_PRODUCT_H
#define LATHE_VULKAN_SOLVERS_PRODUCT_H

#include "vulkan/solvers/two_pass.h"

/* Fills in the time and the scratch of an offer that has its packing. False if the tiling does not fit. */
bool lt_vk_product_estimate(const struct task *task, const struct product_needs *needs, const struct tiling *tiling,
                            struct offer *offer);

lathe_status lt_vk_product_prepare(const struct task *task, const struct product_needs *needs,
                                   const struct tiling *tiling, struct two_pass *passes);

#endif
