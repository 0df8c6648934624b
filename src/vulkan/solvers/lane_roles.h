/* The structure of a driver's lane order, as product_quantised.comp needs it. Each lane must hold the same few k, its
 * class, of each of a few evenly spaced rows, and all lanes must hold theirs in the same order. */
#ifndef LATHE_VULKAN_SOLVERS_LANE_ROLES_H
#define LATHE_VULKAN_SOLVERS_LANE_ROLES_H

#include "vulkan/pipeline.h"

struct lane_roles {
    uint32_t classes, class_divisor; /* a lane's class is lane / class_divisor % classes */
    uint32_t row_divisor, row_step;  /* its first row follows from row_divisor likewise */
    uint64_t k_order;                /* four bits for each k: its class, and then its rank in the class */
    uint64_t element_order;          /* four bits for each element of a lane: the rank of its row, and then of its k */
};

/* False if the order has no such structure. */
bool lt_vk_lane_roles(const struct gpu *gpu, struct lane_roles *roles);

void lt_vk_role_constants(const struct lane_roles *roles, struct constants *constants);

#endif
