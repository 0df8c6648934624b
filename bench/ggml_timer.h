/* Timing a ggml graph, with every doubt settled in ggml's favour. */
#ifndef LATHE_BENCH_GGML_TIMER_H
#define LATHE_BENCH_GGML_TIMER_H

#include "ggml_lowerings.h"

#include <ggml-backend.h>

struct target {
    ggml_backend_t backend;
    ggml_backend_buffer_type_t weights_home; /* the CPU has some that repack what they are given */
};

enum repetition {
    REPEAT_NOT,      /* the time includes a submit and a wait */
    REPEAT_IN_CACHE, /* many runs share a submit, each waiting for the one before */
    REPEAT_ROTATING, /* likewise, through more copies of the one weight tensor than the caches hold */
};

struct contexts contexts_open(void);
void contexts_close(struct contexts in);

/* GGML_TYPE_COUNT for a type that ggml lacks. */
enum ggml_type ggml_type_of(enum lathe_type type);

/* Allocates and fills the tensors, and returns the least time of computing y once, in microseconds.
 * Returns 0 if the device lacks an operation or the memory. */
double time_graph(const struct target *target, struct contexts in, struct ggml_tensor *y, enum repetition repetition);

#endif
