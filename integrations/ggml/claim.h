/* Which nodes a device asks for. */
#ifndef LATHE_GGML_CLAIM_H
#define LATHE_GGML_CLAIM_H

#include "tensor.h"

/* A GPU asks for whatever it can compute. */
bool gpu_claims(const struct tensor *node);

/* The CPU device computes any graph that it is given. But ggml's scheduler gives it every node that it asks for, and
 * applications change what they do when a node leaves the stock back end. So it asks only for what it gains on. */
bool cpu_claims(const struct tensor *node);

#endif
