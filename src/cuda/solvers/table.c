#include "cuda/solvers/table.h"

#define ADDRESS(name) &lt_cu_##name,

const struct solver *const lt_cu_solvers[] = {CUDA_SOLVERS(ADDRESS) NULL};
