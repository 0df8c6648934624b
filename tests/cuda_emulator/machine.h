/* Just enough of a GPU to run the kernels' own source: the threads of a block take turns on one CPU thread. */
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

struct Index {
    uint32_t x;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;
extern char *shared;
extern uint32_t shared_bytes;

/* What the driver makes of a CUtensorMap: four axes of 16-bit values, innermost first. */
struct Tensor {
    uint64_t address, size[4], stride[4];
    uint32_t box[4];
};

/* By their bits. */
extern float f16_values[1 << 16];

using Kernel = void (*)(const void *arguments);

/* Not from several threads at once. Shared memory starts as NaNs. */
void run(Kernel kernel, const void *arguments, uint32_t blocks, uint32_t threads, uint32_t bytes_of_shared);

/* What would be an error on a GPU ends the process, since no test may pass after it. */
[[noreturn]] void fault(const char *what);

void *allocate(size_t size);
void release(void *data);
bool is_allocated(uint64_t address, size_t size);

/* Lets the other threads run. If all of them only do this, that is a fault. */
void idle();
void note_progress();

/* A barrier of the block. */
void meet(uint32_t name, uint32_t threads);

/* Every lane of the warp gives one word, and gets all 32. They last until its next exchange. */
const uint32_t *exchange(uint32_t word);

} // namespace emulator
