/* --chain: a suite as one step of a model. Each occurrence has weights of its own and reads the output before it. */
#ifndef LATHE_CLI_CHAIN_H
#define LATHE_CLI_CHAIN_H

#include "suite.h"

#include <lathe/measure.h>

/* Ends the program unless each case can read what the others write. */
void chain_validate(const struct suite *suite);

/* The step's wall time. Takes a survey for each case, each with a chosen trial. */
double chain_seconds(struct lathe_device *device, const struct suite *suite, struct lathe_survey *const *surveys,
                     const struct lathe_survey_options *options);

#endif
