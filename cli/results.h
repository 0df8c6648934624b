/* The rows that `bench` and `check` print. */
#ifndef LATHE_CLI_RESULTS_H
#define LATHE_CLI_RESULTS_H

#include "options.h"

extern const struct column result_columns[];

/* One suite on one device with one set of features. */
struct section {
    const struct options *options;
    struct sheet *sheet;
    const struct suite *suite;
    struct lathe_device *device;
    struct lathe_ceilings ceilings; /* zero if they were not measured */
};

/* A time, with the work that was done in it. These add up. */
struct timing {
    double seconds;
    double flops, bytes;
    double baseline_seconds; /* of the plain lowering; NaN if that has no time */
    double least_seconds;    /* that the device's ceilings allow; NaN if they are unknown */
};

/* NULL if there is none, as in a NULL survey. */
const struct lathe_trial *chosen_trial(const struct lathe_survey *survey, size_t *index);

/* The best configuration of a solver, or its refusal. NULL if the survey does not list it. */
const struct lathe_trial *best_trial(const struct lathe_survey *survey, const char *solver);

struct timing trial_timing(const struct section *section, const struct suite_case *item,
                           const struct lathe_survey *survey, const struct lathe_trial *trial);

/* A row with the cells that all of the section's rows share, neither chosen nor estimated. */
json_t *section_row(const struct section *section, const char *name, enum lathe_verdict verdict);
void row_timing(json_t *row, const struct timing *timing);

void add_survey_rows(const struct section *section, const struct suite_case *item, const struct lathe_survey *survey);

/* For a case that has no trials at all. */
void add_refusal_row(const struct section *section, const struct suite_case *item, const char *reason);

#endif
