/* `lathe tune`: makes a plan for each case, as an application would, and leaves what that teaches in wisdom. */
#ifndef LATHE_CLI_TUNE_H
#define LATHE_CLI_TUNE_H

#include "cases.h"

/* False if a case has no plan, or wisdom could not be stored. */
bool tune_run(const struct options *options, const struct suites *suites);

#endif
