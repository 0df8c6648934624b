#include "vulkan/solvers/blocks.h"

#include "base/number.h"

#include <math.h>

void lt_vk_block_constants(const struct task *task, struct block_layout layout, struct constants *constants) {
    constants->W_TYPE = task->problem.w_type;
    constants->AS_STORED = !layout.load_words;
    constants->NIBBLES_ALONG_M = constants->AS_STORED && task->problem.nibbles == LATHE_NIBBLES_ALONG_M;
    constants->GROUP_ROWS = layout.rows;
    constants->GROUP_BLOCKS = layout.blocks;
    constants->LOAD_WORDS = layout.load_words;
}

double lt_vk_block_registers(enum lathe_type type) {
    if (!type_is_quantised(type)) return 2.0 * (double)type_bytes(type);
    return 5 + (double)block_high_bytes(type) / 4 + (lt_quant_format(type)->values > QUANT_BLOCK);
}

double lt_vk_block_unpacking(enum lathe_type type) {
    switch (type) {
    case LATHE_F32: return 0;
    case LATHE_F16:
    case LATHE_BF16: return 8;
    case LATHE_Q8_0: return 4;
    case LATHE_Q5_0: return 30;
    case LATHE_Q4_K: return 22;
    case LATHE_Q6_K: return 38;
    default: return 14;
    }
}

double lt_vk_decoding_factor(int64_t threads) { return pow((double)clamp64(threads, 256, 512) / 256, -0.3); }
