/* Seeded random problems that cover the whole problem text. Most are small, and many end just past a tile's edge. */
#ifndef LATHE_CLI_RANDOM_PROBLEM_H
#define LATHE_CLI_RANDOM_PROBLEM_H

#include "suite.h"

enum random_family { RANDOM_CONV, RANDOM_MATMUL, RANDOM_MAP, RANDOM_ANY /* of the first two */ };

/* With one seed, a longer suite begins with the shorter one. */
struct suite suite_random(size_t size, uint64_t seed, enum random_family family, const char *overrides);

#endif
