#include "vulkan/solvers/lane_roles.h"

/* The rows and the k of one lane, as bits. */
struct holding {
    uint32_t rows, ks;
};

static struct holding holding_of(const struct gpu *gpu, uint32_t lane) {
    struct holding holding = {0};
    for (uint32_t e = 0; e < gpu->lanes.weight_elements; e++) {
        holding.rows |= 1U << gpu->lanes.weight[lane][e] / gpu->hardware.matrix_k;
        holding.ks |= 1U << gpu->lanes.weight[lane][e] % gpu->hardware.matrix_k;
    }
    return holding;
}

static uint32_t rank_in(uint32_t set, uint32_t member) { return __builtin_popcount(set & ((1U << member) - 1)); }

/* The distance to the first lane that holds other rows, or other k. */
static uint32_t divisor_of(const struct gpu *gpu, bool of_rows) {
    const struct holding first = holding_of(gpu, 0);
    for (uint32_t lane = 1; lane < gpu->base.info.subgroup_size; lane++)
        if (of_rows ? holding_of(gpu, lane).rows != first.rows : holding_of(gpu, lane).ks != first.ks) return lane;
    return 1;
}

/* Does what the shader will do, and compares. */
static bool roles_hold(const struct gpu *gpu, const struct lane_roles *roles, uint32_t own_rows, uint32_t own_k) {
    const uint32_t m = gpu->hardware.matrix_m, k = gpu->hardware.matrix_k;
    for (uint32_t lane = 0; lane < gpu->base.info.subgroup_size; lane++)
        for (uint32_t e = 0; e < gpu->lanes.weight_elements; e++) {
            const uint32_t role = roles->element_order >> 4 * e & 15, held = gpu->lanes.weight[lane][e];
            const uint32_t row = lane / roles->row_divisor % (m / own_rows) + role / own_k * roles->row_step;
            const uint32_t place = lane / roles->class_divisor % roles->classes * own_k + role % own_k;
            if (held / k != row || (roles->k_order >> 4 * (held % k) & 15) != place) return false;
        }
    return true;
}

bool lt_vk_lane_roles(const struct gpu *gpu, struct lane_roles *roles) {
    const uint32_t k = gpu->hardware.matrix_k, elements = gpu->lanes.weight_elements;
    const struct holding first = holding_of(gpu, 0);
    const uint32_t own_rows = __builtin_popcount(first.rows), own_k = __builtin_popcount(first.ks);
    if (!own_k || !own_rows || own_rows * own_k != elements || elements > 16 || k % own_k) return false;
    *roles = (struct lane_roles){k / own_k, divisor_of(gpu, false), divisor_of(gpu, true),
                                 own_rows > 1 ? __builtin_ctz(first.rows & (first.rows - 1)) : 0};
    for (uint32_t e = 0; e < elements; e++) {
        const uint32_t held = gpu->lanes.weight[0][e];
        roles->element_order |= (uint64_t)(rank_in(first.rows, held / k) * own_k + rank_in(first.ks, held % k))
                                << 4 * e;
    }
    for (uint32_t k_class = 0; k_class < roles->classes; k_class++) {
        const uint32_t ks = holding_of(gpu, k_class * roles->class_divisor % gpu->base.info.subgroup_size).ks;
        for (uint32_t i = 0; i < k; i++)
            if (ks >> i & 1) roles->k_order |= (uint64_t)(k_class * own_k + rank_in(ks, i)) << 4 * i;
    }
    return roles_hold(gpu, roles, own_rows, own_k);
}

void lt_vk_role_constants(const struct lane_roles *roles, struct constants *constants) {
    constants->K_CLASSES = roles->classes;
    constants->CLASS_DIVISOR = roles->class_divisor;
    constants->ROW_DIVISOR = roles->row_divisor;
    constants->ROW_STEP = roles->row_step;
    constants->K_ORDER_LOW = (uint32_t)roles->k_order;
    constants->K_ORDER_HIGH = roles->k_order >> 32;
    constants->ELEMENT_ORDER_LOW = (uint32_t)roles->element_order;
    constants->ELEMENT_ORDER_HIGH = roles->element_order >> 32;
}
