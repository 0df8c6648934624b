/* Runs a graph. */
#ifndef LATHE_GGML_COMPUTE_H
#define LATHE_GGML_COMPUTE_H

#include "engine.h"

/* Returns one of ggml's statuses when the graph is done. `stock` is the back end that takes the rest, on the CPU. */
int compute(struct engine *engine, struct ggml_backend *stock, struct graph *graph);

#endif
