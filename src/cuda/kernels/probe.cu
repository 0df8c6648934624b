/* Kernels that do one thing as fast as the device can. Their sums are stored only if they are impossible. */
#include "form.cuh"

DEVICE uint32_t noise(uint32_t seed) {
    UNROLLED (round, 2) seed = (seed ^ seed >> 15) * 0x9e3779b1;
    return seed;
}

DEVICE void keep(const probe_arguments &a, const float *sums, int count) {
    float total = 0;
    UNROLLED (i, count) total += sums[i];
    if (total == -a.seed && a.address) global<float>(a.address) = total;
}

DEVICE void begin() {
    let_next_kernel_start();
    wait_for_earlier_kernels();
}

KERNEL vector_arithmetic(GIVEN(probe_arguments) a) {
    begin();
    float sums[PROBE_SUMS];
    UNROLLED (i, PROBE_SUMS) sums[i] = (float)(threadIdx.x + i);
#pragma unroll 16
    for (uint32_t round = 0; round < (uint32_t)a.count; round++)
        UNROLLED (i, PROBE_SUMS) sums[i] = fmaf(sums[i], a.seed, 1);
    keep(a, sums, PROBE_SUMS);
}

/* A round is 64 x 16 times 16 x PROBE_MATRIX_ROWS for each team. Zeros would draw less power, and so run faster. */
KERNEL __launch_bounds__(PASS_THREADS) matrix_arithmetic(GIVEN(probe_arguments) a) {
    constexpr uint32_t SMALL_NUMBERS = 0xbbffbbff;
    begin();
    float sums[PROBE_MATRIX_ROWS / 2] = {};
    const uint32_t seed = 4 * threadIdx.x;
    const uint4 values = {noise(seed) & SMALL_NUMBERS, noise(seed + 1) & SMALL_NUMBERS, noise(seed + 2) & SMALL_NUMBERS,
                          noise(seed + 3) & SMALL_NUMBERS};
#if HOPPER
    ((uint4 *)shared_memory())[threadIdx.x] = values;
    publish_shared_stores();
    __syncthreads();
    const Operand both = operand(shared_address(shared_memory()) / CELL_BYTES, PROBE_MATRIX_ROWS, 8);
    ROLLED for (uint32_t round = 0; round < (uint32_t)a.count; round += 4) {
        team_begin();
        UNROLLED (i, 4) team_multiply<PROBE_MATRIX_ROWS>(sums, both, both);
        team_commit();
    }
    team_wait();
    keep_below<PROBE_MATRIX_ROWS / 2>(sums);
#else
    ROLLED for (uint32_t round = 0; round < (uint32_t)a.count; round++) UNROLLED (n, PROBE_MATRIX_ROWS / 8)
        warp_multiply(sums + 4 * n, values, values.x, values.y);
#endif
    keep(a, sums, PROBE_MATRIX_ROWS / 2);
}

/* These two take `count` cells, four for each thread. */
DEVICE uint64_t own_cell(const probe_arguments &a, int i) {
    return a.address + ((blockIdx.x * 4ULL + i) * PASS_THREADS + threadIdx.x) * CELL_BYTES;
}

KERNEL write_noise(GIVEN(probe_arguments) a) {
    begin();
    UNROLLED (i, 4) {
        const uint32_t seed = own_cell(a, i);
        global<uint4>(own_cell(a, i)) = {noise(seed), noise(seed + 1), noise(seed + 2), noise(seed + 3)};
    }
}

KERNEL read_all(GIVEN(probe_arguments) a) {
    begin();
    float words[4];
    UNROLLED (i, 4) {
        const uint4 cell = global<uint4>(own_cell(a, i));
        words[i] = (float)(cell.x ^ cell.y ^ cell.z ^ cell.w);
    }
    keep(a, words, 4);
}
