#include "vulkan/solvers/table.h"

#define ADDRESS(name) &lt_vk_##name,

const struct solver *const lt_vk_solvers[] = {VULKAN_SOLVERS(ADDRESS) NULL};
