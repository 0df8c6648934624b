/* --chain: a suite as one step of a model. Each occurrence has weights of its own and reads the output before it. */
#ifndef LATHE_CLI_CHAIN_H
#define LATHE_CLI_CHAIN_H

#include "suite.h"

/* Ends the program unless each case can read what the others write. */
void chain_validate(const struct suite *suite);

struct chain;

/* Takes a plan for each case. They must outlive it. */
struct chain *chain_create(struct lathe_device *device, const struct suite *suite,
                           const struct lathe_plan *const *plans, uint64_t seed);
void chain_destroy(struct chain *chain);

/* The step's median wall time. */
double chain_seconds(const struct chain *chain, uint32_t warmup, uint32_t runs);

#endif
