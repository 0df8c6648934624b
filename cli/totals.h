/* The rows that end a timed suite. */
#ifndef LATHE_CLI_TOTALS_H
#define LATHE_CLI_TOTALS_H

#include "results.h"

/* Takes a survey, or NULL, for each case. Under --chain it runs the step. */
void add_total_rows(const struct section *section, struct lathe_survey *const *surveys);

#endif
