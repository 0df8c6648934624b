#include "vulkan/solvers/table.h"

const struct solver *const lt_vk_solvers[] = {
    &lt_vk_direct_coopmat, &lt_vk_gather_coopmat, &lt_vk_winograd, &lt_vk_direct_tiled, &lt_vk_gather_tiled,
    &lt_vk_direct,         &lt_vk_im2col,         &lt_vk_matmul,   &lt_vk_col2im,       NULL,
};
