/* The cost model finds the right region, but not the best point in it. So measuring ends with a climb. Each step takes
 * the fastest candidate that has not had a turn, and tries the configurations that differ from it in one knob. */
#ifndef LATHE_PLAN_NEIGHBOURS_H
#define LATHE_PLAN_NEIGHBOURS_H

#include "plan/planner.h"

/* The most steps that a climb takes. */
uint32_t lt_climbing_steps(const struct lathe_plan_options *options);

/* Inserts the candidates of the next step at index `at`. */
lathe_status lt_survey_add_neighbours(struct lathe_survey *survey, size_t at, const struct lathe_plan_options *options,
                                      size_t *added);

#endif
