/* What the emulated libraries share. */
#pragma once

#include <functional>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* Ends the process unless the range lies in one allocation. */
void *memory(CUdeviceptr address, size_t size);

/* Does the work, or adds it to the graph that the stream is capturing. */
CUresult enqueue(CUstream stream, const std::function<void()> &work);
