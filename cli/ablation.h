/* --ablate: what each feature contributes. Stage 0 has all the features, and stage s lacks the first s of the list. */
#ifndef LATHE_CLI_ABLATION_H
#define LATHE_CLI_ABLATION_H

#include "results.h"

struct stage {
    struct lathe_device *device; /* NULL if the stage before lacked the feature already */
    double *seconds;             /* of each case's chosen trial; 0 without one */
};

/* Takes the section of stage 0, and 1 + ablate_count stages. */
void report_ablation(const struct section *section, const struct stage *stages);

#endif
